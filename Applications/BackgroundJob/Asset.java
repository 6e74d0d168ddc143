import java.io.IOException;
import nntc.Model;

/** The model file that ships with the app. On Android, AssetManager.openFd gives its descriptor, offset and length. */
interface Asset {
  void readInto(Model model) throws IOException;
}
