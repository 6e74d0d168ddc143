import java.io.File;
import java.io.IOException;
import java.util.Locale;
import nntc.Frame;
import nntc.Model;
import nntc.Source;

/** What the app's camera screen uses: the model file, with the head that LearnJob has saved. */
final class Classifier implements AutoCloseable {
  static final String HEAD = "head.safetensors";

  private final Model model = new Model(System.err::println);

  Classifier(Asset modelFile, File folder) throws IOException {
    try {
      modelFile.readInto(model);
      model.set("Model", "batch_size", "1").compile(Model.Mode.INFERENCE);
      model.loadWeights(Source.path(new File(folder, HEAD).getPath()));
    } catch (IOException | RuntimeException e) {
      model.close();
      throw e;
    }
  }

  /** Gives a caption such as "mug 97%". */
  String describe(Frame frame) {
    float[] probabilities = model.predict(frame);
    int best = 0;
    for (int i = 1; i < probabilities.length; i++) {
      if (probabilities[i] > probabilities[best])
        best = i;
    }
    return String.format(Locale.ROOT, "%s %.0f%%", model.classNames().get(best), 100 * probabilities[best]);
  }

  @Override
  public void close() {
    model.close();
  }
}
