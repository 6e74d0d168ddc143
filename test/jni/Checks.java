import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.Arrays;
import nntc.Model;
import nntc.Model.Mode;
import nntc.Model.Split;
import nntc.NntcException;
import nntc.Source;

/** What the tests share. */
class Checks {
  static final Path CHECKOUT = Path.of(System.getProperty("checkout"));
  static final String XOR = String.join("\n", "[Model]", "loss = cross", "batch_size = 2", "epochs = 100",
      "[Optimizer]", "type = adam", "learning_rate = 0.05", "[hidden]", "type = fully_connected", "input_shape = 2",
      "unit = 8", "activation = tanh", "[out]", "type = fully_connected", "unit = 2", "activation = softmax");
  static final FloatBuffer X = floats(0, 0, 0, 1, 1, 0, 1, 1), Y = floats(1, 0, 0, 1, 0, 1, 1, 0);

  /** Describes a model by words such as "[fc]" and "unit=2". */
  static Model described(String words) {
    return describe(new Model(), words);
  }

  static Model describe(Model model, String words) {
    model.readIni(Source.bytes(words.replace(' ', '\n').getBytes()));
    return model;
  }

  static Model compiled(Mode mode, String words) {
    Model model = described(words);
    model.compile(mode);
    return model;
  }

  static float[] weight(Model model, String name) {
    float[] values = new float[(int) Arrays.stream(model.weights().get(name)).reduce(1, (a, b) -> a * b)];
    FloatBuffer buffer = Model.floats(values.length);
    model.getWeight(name, buffer);
    buffer.get(values);
    return values;
  }

  static void near(float[] actual, double... expected) {
    boolean isNear = actual.length == expected.length;
    for (int i = 0; isNear && i < actual.length; i++) isNear = Math.abs(actual[i] - expected[i]) < 1e-5;
    if (!isNear)
      throw new AssertionError(Arrays.toString(actual) + " is not " + Arrays.toString(expected));
  }

  static void equal(Object actual, Object expected) {
    Object[] a = {actual}, b = {expected};
    if (!Arrays.deepEquals(a, b))
      throw new AssertionError(Arrays.deepToString(a) + " is not " + Arrays.deepToString(b));
  }

  static long[] longs(long... values) {
    return values;
  }

  static Model xor() {
    Model model = new Model();
    model.readIni(Source.buffer(direct(XOR.getBytes())));
    model.compile(Mode.TRAINING);
    model.setSamples(Split.TRAIN, 4, X, Y);
    return model;
  }

  static FloatBuffer answers(Model model) {
    FloatBuffer answers = Model.floats(8);
    model.predict(4, X, answers);
    return answers;
  }

  static FloatBuffer floats(float... values) {
    return Model.floats(values.length).put(values).flip();
  }

  static ByteBuffer direct(byte[] bytes) {
    return ByteBuffer.allocateDirect(bytes.length).put(bytes).flip();
  }

  static boolean expect(boolean truth) {
    if (!truth)
      throw new AssertionError();
    return true;
  }

  /** The kind is an exception's class, or an NntcException's status. */
  static void fails(Object kind, String words, Runnable call) {
    try {
      call.run();
    } catch (RuntimeException e) {
      boolean isOfKind = kind == e.getClass() || e instanceof NntcException && kind == ((NntcException) e).getStatus();
      if (isOfKind && String.valueOf(e.getMessage()).contains(words))
        return;
      throw new AssertionError("expected " + kind + " with '" + words + "'", e);
    }
    throw new AssertionError("expected " + kind);
  }
}
