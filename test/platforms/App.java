import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import nntc.Model;
import nntc.Source;

/** An app that uses little of the AAR, so that ProGuard removes or renames all that the keep rules do not name. */
public class App {
  public static void main(String[] arguments) {
    byte[] ini =
        ("[Model]\nloss = mse\nepochs = 200\nbatch_size = 2\n[Optimizer]\ntype = sgd\nlearning_rate = 0.2\n"
                + "[line]\ntype = fully_connected\ninput_shape = 1\nunit = 1\n")
            .getBytes(StandardCharsets.UTF_8);
    ByteBuffer text = ByteBuffer.allocateDirect(ini.length).put(ini);
    FloatBuffer x = Model.floats(2).put(0, -1).put(1, 1), y = Model.floats(2).put(0, 1).put(1, 5);
    FloatBuffer predicted = Model.floats(2);
    int[] steps = {0};
    text.rewind();
    try (Model model = new Model()) {
      model.read(Source.buffer(text));
      model.compile(Model.Mode.TRAINING);
      model.setSamples(Model.Split.TRAIN, 2, x, y);
      model.train(progress -> ++steps[0] > 0);
      model.predict(2, x, predicted);
    }
    if (steps[0] < 200 || Math.abs(predicted.get(1) - 5) > 1e-3) {
      throw new AssertionError(steps[0] + " steps gave " + predicted.get(1));
    }
  }
}
