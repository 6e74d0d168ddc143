package nntc;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/**
 * A model of nntrainer-c. Each method is the C function of its name, whose header has the details, and throws an
 * NntcException where that fails. Calls from several threads take turns, except for cancel. Only close frees a model.
 *
 * <p>Floats travel in direct buffers of native byte order, one for each port, from the buffer's position, which stays.
 */
public final class Model implements AutoCloseable {
  public enum Mode { TRAINING, INFERENCE }

  public enum Split { TRAIN, VALID, TEST }

  public static final int LOAD_PARTIAL = 1, LOAD_MAP = 2;
  public static final int SAVE_TRAINED_ONLY = 1, SAVE_DRY_RUN = 2, SAVE_MERGE_LORA = 4;

  private final Relay relay;
  /** The library reads these in place, so they are kept from the collector. */
  private final FloatBuffer[][][] lent = new FloatBuffer[Split.values().length][][];
  /** Keeps cancel and close apart. The handle changes only under both this and the model's own lock. */
  private final Object lifetime = new Object();
  private long handle;
  /** A training that starts after close has cancelled the last would keep it waiting. */
  private volatile boolean isClosing;

  public Model() {
    this(null);
  }

  /** The log gets what is worth knowing but is no failure. It must not call the model. */
  public Model(Consumer<String> log) {
    relay = new Relay(log);
    handle = Native.create(relay);
  }

  /** A buffer of zeros that the methods here accept. */
  public static FloatBuffer floats(int count) {
    return ByteBuffer.allocateDirect(Math.multiplyExact(count, Float.BYTES))
        .order(ByteOrder.nativeOrder())
        .asFloatBuffer();
  }

  /** Reads an INI file, or an ONNX file with its weights. */
  public synchronized void read(Source source) {
    check(Native.read(open(), Source.contents(source), Source.places(source)));
  }

  public synchronized void readIni(Source source) {
    check(Native.readIni(open(), Source.contents(source), Source.places(source)));
  }

  /** A null value removes the key. */
  public synchronized Model set(String section, String key, String value) {
    check(Native.set(open(), Native.text(section), Native.text(key), Native.text(value)));
    return this;
  }

  public synchronized void compile(Mode mode) {
    check(Native.compile(open(), mode.ordinal()));
  }

  /** What the model will take, outside the Java heap. */
  public synchronized long poolBytes() {
    long bytes = Native.poolBytes(open());
    if (bytes < 0) throw notCompiled();
    return bytes;
  }

  /** The floats of one sample at each input. */
  public synchronized long[] inputSizes() {
    return Ports.INPUTS.sizes(open());
  }

  public synchronized long[] outputSizes() {
    return Ports.OUTPUTS.sizes(open());
  }

  /** Where several sources hold a weight, the last wins. */
  public void loadWeights(Source... sources) {
    loadWeights(0, sources);
  }

  public synchronized void loadWeights(int flags, Source... sources) {
    Source[] fixed = sources.clone();
    check(Native.loadWeights(open(), Source.contents(fixed), Source.places(fixed), flags));
  }

  public void saveWeights(String path) {
    saveWeights(path, null, 0);
  }

  /** The dtype may be null. */
  public synchronized void saveWeights(String path, String dtype, int flags) {
    check(Native.saveWeights(open(), Native.text(path), Native.text(dtype), flags));
  }

  public synchronized void saveCheckpoint(String path) {
    check(Native.saveCheckpoint(open(), Native.text(path)));
  }

  public synchronized void resume(String path) {
    check(Native.resume(open(), Native.text(path)));
  }

  /** One optimizer step. Returns the loss. */
  public double trainBatch(int samples, FloatBuffer input, FloatBuffer label) {
    return trainBatch(samples, new FloatBuffer[] {input}, new FloatBuffer[] {label});
  }

  public synchronized double trainBatch(int samples, FloatBuffer[] inputs, FloatBuffer[] labels) {
    long model = open();
    double[] loss = new double[1];
    check(Native.trainBatch(model, samples, Ports.INPUTS.slices(model, samples, inputs),
        Ports.LABELS.slices(model, samples, labels), loss));
    return loss[0];
  }

  public void predict(int samples, FloatBuffer input, FloatBuffer output) {
    predict(samples, new FloatBuffer[] {input}, new FloatBuffer[] {output});
  }

  public synchronized void predict(int samples, FloatBuffer[] inputs, FloatBuffer[] outputs) {
    long model = open();
    check(Native.predict(
        model, samples, Ports.INPUTS.slices(model, samples, inputs), Ports.OUTPUTS.slices(model, samples, outputs)));
  }

  /** Predicts from one row of a table as text, or from the rows of a window, into a buffer for each output. */
  public synchronized void predictRow(String text, FloatBuffer... outputs) {
    long model = open();
    check(Native.predictRow(model, Native.text(text), Ports.OUTPUTS.slices(model, 1, outputs)));
  }

  /** The floats are not copied, and should stay as they are until they are replaced. */
  public void setSamples(Split split, int samples, FloatBuffer input, FloatBuffer label) {
    setSamples(split, samples, new FloatBuffer[] {input}, new FloatBuffer[] {label});
  }

  public synchronized void setSamples(Split split, int samples, FloatBuffer[] inputs, FloatBuffer[] labels) {
    long model = handleOutsideCallbacks();
    FloatBuffer[][] both = {Ports.INPUTS.slices(model, samples, inputs), Ports.LABELS.slices(model, samples, labels)};
    int status = Native.setSamples(model, split.ordinal(), samples, both[0], both[1]);
    if (status == 0) lent[split.ordinal()] = both;
    check(status);
  }

  /** Runs the epochs. The listener may be null. */
  public synchronized void train(Progress.Listener listener) {
    long model = handleOutsideCallbacks();
    relay.listener = listener;
    endTraining(Native.train(model));
  }

  /** Goes on from where the run is, and pauses after that many steps. */
  public synchronized void trainSteps(long steps, Progress.Listener listener) {
    long model = handleOutsideCallbacks();
    relay.listener = listener;
    endTraining(Native.trainSteps(model, steps));
  }

  /** The training under way, or else the next, fails with the status CANCELLED. After close it does nothing. */
  public void cancel() {
    synchronized (lifetime) {
      if (handle != 0) Native.cancel(handle);
    }
  }

  /** Whether all epochs are done, or patience has run out. */
  public synchronized boolean isFinished() {
    return Native.isFinished(open());
  }

  public synchronized Metrics evaluate(Split split) {
    Metrics[] result = new Metrics[1];
    check(Native.evaluate(open(), split.ordinal(), result));
    return result[0];
  }

  /** The shape of each weight and running statistic, by name. */
  public synchronized Map<String, long[]> weights() {
    long model = open();
    if (Native.poolBytes(model) < 0) throw notCompiled();
    Map<String, long[]> shapes = new LinkedHashMap<>();
    byte[] name;
    for (int i = 0; (name = Native.weightName(model, i)) != null; i++) {
      shapes.put(Native.string(name), Native.weightShape(model, i));
    }
    return shapes;
  }

  /** The buffer must have just the weight's size left. */
  public synchronized void getWeight(String name, FloatBuffer values) {
    FloatBuffer slice = Ports.slice("the buffer", values, true);
    check(Native.getWeight(open(), Native.text(name), slice, slice.capacity()));
  }

  public synchronized void setWeight(String name, FloatBuffer values) {
    FloatBuffer slice = Ports.slice("the buffer", values, false);
    check(Native.setWeight(open(), Native.text(name), slice, slice.capacity()));
  }

  /** Lets the model predict with the weights that were neither loaded, set nor trained. */
  public synchronized void acceptInitialWeights() {
    check(Native.acceptInitialWeights(open()));
  }

  public synchronized void setTrainable(boolean trainable, String... layers) {
    ByteBuffer[] names = new ByteBuffer[layers.length];
    for (int i = 0; i < names.length; i++) names[i] = Native.text(layers[i]);
    check(Native.setTrainable(handleOutsideCallbacks(), names, trainable));
  }

  public synchronized void addClasses(String layer, int count) {
    check(Native.addClasses(handleOutsideCallbacks(), Native.text(layer), count));
  }

  /** Cancels any training on another thread and waits for it. Closing again does nothing. */
  @Override
  public void close() {
    if (Thread.holdsLock(this) && (relay.isInListener || relay.isInLog)) {
      throw new IllegalStateException("a callback may not close the model");
    }
    isClosing = true;
    cancel();
    synchronized (this) {
      synchronized (lifetime) {
        if (handle != 0) Native.destroy(handle);
        handle = 0;
      }
      Arrays.fill(lent, null);
    }
  }

  static NntcException notCompiled() {
    return new NntcException(NntcException.Status.BAD_CALL.ordinal(), "the model is not compiled");
  }

  private long open() {
    if (isClosing && !relay.isInListener) throw new IllegalStateException("the model is closed");
    if (relay.isInLog) throw new IllegalStateException("the log may not call the model");
    return handle;
  }

  private long handleOutsideCallbacks() {
    if (relay.isInListener) throw new IllegalStateException("a progress listener may not make this call");
    return open();
  }

  private void endTraining(int status) {
    relay.listener = null;
    check(status);
  }

  private void check(int status) {
    relay.<RuntimeException>check(status);
  }
}
