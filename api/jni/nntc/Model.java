package nntc;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.IntSupplier;

/**
 * A model of nntrainer-c. Each method is the C function of its name, whose header has the details, and throws an
 * NntcException where that fails. Calls from several threads take turns, except for cancel. Only close frees a model.
 *
 * <p>Floats travel in direct buffers of native byte order, one for each port, from the buffer's position, which stays.
 * Maps give them, or tensors, by the ports' names.
 */
public final class Model extends NativeModel implements AutoCloseable {
  public enum Mode { TRAINING, INFERENCE }

  public enum Split { TRAIN, VALID, TEST }

  public static final int LOAD_PARTIAL = 1, LOAD_MAP = 2;
  public static final int SAVE_TRAINED_ONLY = 1, SAVE_DRY_RUN = 2, SAVE_MERGE_LORA = 4, SAVE_MODEL = 8;

  private static final int BLOCK_ALIGNMENT = 64;
  private static final FloatBuffer[] NO_BUFFERS = {};
  private static final Tensor[] NO_TENSORS = {};

  public Model() {
    this(null);
  }

  /** The log gets what is worth knowing but is no failure. It must not call the model. */
  public Model(Consumer<String> log) {
    super(log);
  }

  /** The library's version, such as "0.1.0". */
  public static String version() {
    return Native.string(Native.version());
  }

  /** A buffer of zeros that the methods here accept. */
  public static FloatBuffer floats(int count) {
    return Memory.allocate((long) count * Float.BYTES).asFloatBuffer();
  }

  /** A buffer that useMemory accepts. */
  public static ByteBuffer block(int bytes) {
    ByteBuffer larger = Memory.allocate((long) bytes + BLOCK_ALIGNMENT);
    int start = (int) (-Native.addressOf(larger) & (BLOCK_ALIGNMENT - 1));
    larger.limit(start + bytes).position(start);
    return larger.slice();
  }

  public Description description() {
    return new Description(this);
  }

  public Generation generation() {
    return new Generation(this);
  }

  public Federated federated() {
    return new Federated(this);
  }

  // Describing and compiling

  /** Reads an INI file, or an ONNX file or a model file with its weights. */
  public synchronized void read(Source source) {
    try (Loan loan = new Loan()) {
      Source.Opened file = new Source.Opened(this, loan, source);
      check(Native.read(open(), file.contents, file.places));
    }
  }

  public synchronized void readIni(Source source) {
    try (Loan loan = new Loan()) {
      Source.Opened file = new Source.Opened(this, loan, source);
      check(Native.readIni(open(), file.contents, file.places));
    }
  }

  /**
   * A null value removes the key. A null section is [Model], or for a learning rate the one that holds it. Between any
   * two steps, and so from a progress listener, a compiled model takes the learning rate, and [Model] seed, threads,
   * epochs and memory_budget.
   */
  public synchronized Model set(String section, String key, String value) {
    check(Native.set(open(), Native.text(section), Native.text(key), Native.text(value)));
    return this;
  }

  /** Call it before compiling. */
  public synchronized void addLayerType(LayerType type) {
    check(type.register(contextToExtend().address, relay, lifelongLoan));
  }

  /** Call it before compiling, and before making any tensor, pool or weight file with this model. */
  public synchronized void addDtype(Dtype dtype) {
    check(contextToExtend().add(dtype));
  }

  /** Call it before adding a dtype that names it. */
  public synchronized void addQuantizer(Quantizer quantizer) {
    check(contextToExtend().add(quantizer));
  }

  /**
   * Before compiling, lets the model swap to files of the application's. The supplier gives up the descriptor of a new,
   * empty file that is open for reading and writing, as Android's ParcelFileDescriptor.detachFd does. Null undoes it.
   */
  public synchronized void setSwapFiles(IntSupplier create) {
    openOutsideCallbacks();
    long callback = create == null ? 0 : lifelongLoan.use(relay, Callback.Role.SERVICE, none -> create.getAsInt() + 1L);
    check(Native.setSwapFiles(context.address, callback));
  }

  public synchronized void useNntrainerConventions() {
    check(Native.useNntrainerConventions(open()));
  }

  public synchronized void compile(Mode mode) {
    check(Native.compile(open(), mode.ordinal()));
  }

  /** Looks for a missing input_shape in these weight files first. It loads nothing. */
  public synchronized void compileForWeights(Mode mode, String... paths) {
    check(Native.compileForWeights(open(), mode.ordinal(), Native.texts(paths)));
  }

  // The plan, and memory

  public synchronized Info.Plan plan() {
    Fields result = new Fields();
    if (!Native.plan(open(), result))
      throw notCompiled();
    return new Info.Plan(result);
  }

  /** What the model will take, outside the Java heap. */
  public long poolBytes() {
    return plan().poolBytes;
  }

  public synchronized List<Info.Layer> layers() {
    long model = openCompiled();
    return Fields.list((i, result) -> Native.layer(model, i, result), Info.Layer::new);
  }

  public synchronized List<Info.Buffer> buffers() {
    long model = openCompiled();
    return Fields.list((i, result) -> Native.buffer(model, i, result), Info.Buffer::new);
  }

  public synchronized List<Info.Port> inputs() {
    return Ports.INPUTS.describe(open());
  }

  public synchronized List<Info.Port> labels() {
    return Ports.LABELS.describe(open());
  }

  public synchronized List<Info.Port> outputs() {
    return Ports.OUTPUTS.describe(open());
  }

  /** The floats of one sample at each input. */
  public synchronized long[] inputSizes() {
    return Ports.INPUTS.sizes(open());
  }

  public synchronized long[] outputSizes() {
    return Ports.OUTPUTS.sizes(open());
  }

  /** The smallest [Model] memory_budget that the model can keep. */
  public synchronized long leastBudget() {
    Fields result = new Fields();
    check(Native.leastBudget(open(), result));
    return result.integer("bytes");
  }

  /** Frees all but the weights until the next step, as on Android's onTrimMemory. */
  public synchronized void releaseArena() {
    check(Native.releaseArena(open()));
  }

  /** Puts the pool into a buffer from `block`. Call it after compiling, before anything needs the weights. */
  public synchronized void useMemory(ByteBuffer block) {
    ByteBuffer slice = Memory.slice(block, true);
    int status = Native.useMemory(open(), slice, slice.capacity());
    if (status == 0)
      keepUntilClosed(slice);
    check(status);
  }

  // Weights and classes

  /** Where several sources hold a weight, the last wins. */
  public void loadWeights(Source... sources) {
    loadWeights(0, sources);
  }

  public synchronized void loadWeights(int flags, Source... sources) {
    try (Loan loan = new Loan()) {
      Source.Opened files = new Source.Opened(this, loan, sources);
      check(Native.loadWeights(open(), files.contents, files.places, flags));
    }
  }

  /**
   * Takes the weights of a model of the same description, and shares those that neither trains. It waits for its turn
   * at both models, so to follow a training, call it from that one's progress listener.
   */
  public void shareWeights(Model from) {
    withBoth(from, this, () -> {
      long model = open(), other = from.open();
      weightMemory.addAll(from.weightMemory);
      int status = Native.shareWeights(model, other);
      try {
        check(status);
      } finally {
        from.check(0); // Its callbacks may have run too.
      }
    });
  }

  public void saveWeights(String path) {
    saveWeights(path, null, 0);
  }

  /** The dtype may be null. */
  public synchronized void saveWeights(String path, String dtype, int flags) {
    check(Native.saveWeights(open(), Native.text(path), -1, 0, Native.text(dtype), flags));
  }

  /** A descriptor's file must be empty. */
  public synchronized void saveWeights(Destination to, String dtype, int flags) {
    try (Loan loan = new Loan()) {
      check(
          Native.saveWeights(open(), to.text(), to.number(loan), to.callback(loan, relay), Native.text(dtype), flags));
    }
  }

  public synchronized void convertWeights(String[] sources, String path, String dtype, int flags) {
    check(Native.convertWeights(open(), Native.texts(sources), Native.text(path), Native.text(dtype), flags));
  }

  /** The format is "safetensors", "onnx" or "peft", or null to go by the path's ending. */
  public synchronized void export(String path, String format) {
    check(Native.export(open(), Native.text(path), Native.text(format)));
  }

  /** Saves text as safely as weights. It replaces only a file that starts with the signature. */
  public synchronized void saveReport(String path, String signature, String text) {
    check(Native.saveReport(open(), Native.text(path), Native.text(signature), Native.text(text)));
  }

  /** What the model last saved or converted. */
  public synchronized List<Info.SavedTensor> savedTensors() {
    return Fields.list((i, result) -> Native.savedTensor(open(), i, result), Info.SavedTensor::new);
  }

  /**
   * Calibrates the model, which stays as it is, and saves it as an integer model, or without activations saves only
   * its quantized weights. The result is null if no weight needed samples.
   */
  public synchronized Quantization quantize(Quantization.Options options, String path) {
    check(Quantization.run(open(), options, path));
    return Quantization.last(handle);
  }

  /** The shape of each weight and running statistic, by name. */
  public Map<String, long[]> weights() {
    Map<String, long[]> shapes = new LinkedHashMap<>();
    for (Info.Weight weight : describeWeights()) shapes.put(weight.name, weight.shape);
    return shapes;
  }

  public synchronized List<Info.Weight> describeWeights() {
    long model = openCompiled();
    return Fields.list((i, result) -> Native.weight(model, i, result), Info.Weight::new);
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

  /** A layer's weights in NNTrainer's order. */
  public synchronized List<Info.NntrainerWeight> nntrainerWeights(String layer) {
    long model = openCompiled();
    return Fields.list(
        (i, result) -> Native.nntrainerWeight(model, Native.text(layer), i, result), Info.NntrainerWeight::new);
  }

  public synchronized void getNntrainerWeight(String layer, int index, FloatBuffer values) {
    FloatBuffer slice = Ports.slice("the buffer", values, true);
    check(Native.getNntrainerWeight(open(), Native.text(layer), index, slice, slice.capacity()));
  }

  /** Copying each in this order to a model of the same description copies the model. */
  public synchronized List<Info.Entry> entries() {
    long model = openCompiled();
    return Fields.list((i, result) -> Native.entry(model, i, result), Info.Entry::new);
  }

  /** Numbers are in native byte order. Strings are UTF-8, each with a null at its end. */
  public synchronized byte[] getEntry(String name) {
    Fields result = new Fields();
    check(Native.getEntry(open(), Native.text(name), null, 0, result));
    ByteBuffer data = Memory.allocate(result.integer("bytes"));
    check(Native.getEntry(open(), Native.text(name), data, data.capacity(), result));
    return Memory.bytes(data, result.integer("bytes"));
  }

  public synchronized void setEntry(String name, byte[] data) {
    check(Native.setEntry(open(), Native.text(name), Memory.of(data), data.length));
  }

  /** In the order of the outputs. It is empty unless the weights, a dataset or setClassNames has named them. */
  public synchronized List<String> classNames() {
    List<String> names = new ArrayList<>();
    for (byte[] name; (name = Native.className(open(), names.size())) != null;) names.add(Native.string(name));
    return names;
  }

  /** Every file that the model saves holds the names. */
  public synchronized void setClassNames(String... names) {
    check(Native.setClassNames(open(), Native.texts(names)));
  }

  /** Lets the model predict with the weights that were neither loaded, set nor trained. */
  public synchronized void acceptInitialWeights() {
    check(Native.acceptInitialWeights(open()));
  }

  public synchronized void setTrainable(boolean trainable, String... layers) {
    check(Native.setTrainable(openOutsideCallbacks(), Native.texts(layers), trainable));
  }

  public synchronized void addClasses(String layer, int count) {
    check(Native.addClasses(openOutsideCallbacks(), Native.text(layer), count));
  }

  // Samples

  /** Whether the split has a section or samples. */
  public synchronized boolean hasData(Split split) {
    return Native.hasData(open(), split.ordinal());
  }

  /** The floats are not copied, and should stay as they are until they are replaced. */
  public void setSamples(Split split, int samples, FloatBuffer input, FloatBuffer label) {
    setSamples(split, samples, new FloatBuffer[] {input}, new FloatBuffer[] {label});
  }

  public synchronized void setSamples(Split split, int samples, FloatBuffer[] inputs, FloatBuffer[] labels) {
    long model = openOutsideCallbacks();
    try (Loan loan = new Loan()) {
      lend("samples " + split, loan,
          Native.setSamples(model, split.ordinal(), samples, loan.keep(Ports.INPUTS.slices(model, samples, inputs)),
              loan.keep(Ports.LABELS.slices(model, samples, labels))));
    }
  }

  /** Axis 0 counts the samples, and labels may be class indices. The tensors are not copied, but may be closed. */
  public synchronized void setSamples(Split split, Map<String, Tensor> inputs, Map<String, Tensor> labels) {
    long model = openOutsideCallbacks();
    try (Loan loan = new Loan()) {
      lend("samples " + split, loan,
          Native.setSampleTensors(model, split.ordinal(), loan.use(Ports.INPUTS.inOrder(model, inputs, NO_TENSORS)),
              loan.use(Ports.LABELS.inOrder(model, labels, NO_TENSORS))));
    }
  }

  /** Each frame has a class index. The pixels are not copied. */
  public synchronized void setSamples(Split split, Frame[] frames, int[] classes) {
    long model = openOutsideCallbacks();
    Frame[] fixed = frames.clone();
    try (Loan loan = new Loan()) {
      lend("samples " + split, loan,
          Native.setSampleFrames(model, split.ordinal(), loan.keep(Frame.pixels(fixed)), Frame.layouts(fixed),
              Frame.classes(fixed, classes)));
    }
  }

  public synchronized void setSamples(Split split, long count, Samples.Function function) {
    long model = openOutsideCallbacks();
    try (Loan loan = new Loan()) {
      Samples samples = new Samples(model, Objects.requireNonNull(function, "function"));
      long callback = loan.use(relay, Callback.Role.SERVICE, samples::serve);
      lend("samples " + split, loan, Native.setSampleFunction(model, split.ordinal(), count, callback));
    }
  }

  /** Takes away what setSamples gave. */
  public synchronized void removeSamples(Split split) {
    long model = openOutsideCallbacks();
    lend("samples " + split, new Loan(), Native.setSamples(model, split.ordinal(), 0, NO_BUFFERS, NO_BUFFERS));
  }

  public synchronized void setGenerator(Split split, Samples.Generator generator) {
    long model = openOutsideCallbacks();
    try (Loan loan = new Loan()) {
      Samples samples = new Samples(model, Objects.requireNonNull(generator, "generator"));
      long callback = loan.use(relay, Callback.Role.SERVICE, samples::serve);
      lend("generator " + split, loan, Native.setGenerator(model, split.ordinal(), callback));
    }
  }

  /** Resizes and normalizes a frame into one sample of that input, for the calls that take floats. */
  public synchronized float[] convertFrame(String input, Frame frame) {
    long model = open();
    int index = Ports.INPUTS.find(model, input);
    float[] values = new float[Math.toIntExact(Ports.INPUTS.sizes(model)[index])];
    FloatBuffer sample = floats(values.length);
    check(Native.convertFrame(model, index, Frame.pixels(frame), Frame.layouts(frame), sample));
    sample.get(values);
    return values;
  }

  // Training

  /** Runs the epochs. The listener may be null. */
  public synchronized void train(Progress.Listener listener) {
    long model = openOutsideCallbacks();
    try (Loan loan = new Loan()) {
      check(Native.train(model, follow(loan, listener)));
    }
  }

  /** Goes on from where the run is, and pauses after that many steps. */
  public synchronized void trainSteps(long steps, Progress.Listener listener) {
    long model = openOutsideCallbacks();
    try (Loan loan = new Loan()) {
      check(Native.trainSteps(model, steps, follow(loan, listener)));
    }
  }

  /** One optimizer step. Returns the loss. */
  public double trainBatch(int samples, FloatBuffer input, FloatBuffer label) {
    return trainBatch(samples, new FloatBuffer[] {input}, new FloatBuffer[] {label});
  }

  public synchronized double trainBatch(int samples, FloatBuffer[] inputs, FloatBuffer[] labels) {
    long model = open();
    Fields result = new Fields();
    check(Native.trainBatch(model, samples, Ports.INPUTS.slices(model, samples, inputs),
        Ports.LABELS.slices(model, samples, labels), result));
    return result.real("loss");
  }

  public synchronized double trainBatch(int samples, Map<String, FloatBuffer> inputs, Map<String, FloatBuffer> labels) {
    return trainBatch(
        samples, Ports.INPUTS.inOrder(open(), inputs, NO_BUFFERS), Ports.LABELS.inOrder(open(), labels, NO_BUFFERS));
  }

  /** Labels may be class indices. */
  public synchronized double trainBatch(Map<String, Tensor> inputs, Map<String, Tensor> labels) {
    long model = open();
    try (Loan loan = new Loan()) {
      Fields result = new Fields();
      check(Native.trainTensors(model, loan.use(Ports.INPUTS.inOrder(model, inputs, NO_TENSORS)),
          loan.use(Ports.LABELS.inOrder(model, labels, NO_TENSORS)), result));
      return result.real("loss");
    }
  }

  public synchronized double trainBatch(Frame[] frames, int[] classes) {
    Frame[] fixed = frames.clone();
    Fields result = new Fields();
    check(Native.trainFrames(open(), Frame.pixels(fixed), Frame.layouts(fixed), Frame.classes(fixed, classes), result));
    return result.real("loss");
  }

  /** Sets the token of the training calls that follow, or given null removes it. */
  public synchronized void setCancelToken(CancelToken token) {
    Loan loan = new Loan();
    lend("token", loan, Native.setCancelToken(open(), token == null ? null : loan.keep(token.memory)));
  }

  /**
   * The training under way fails with the status CANCELLED, or else the model's first, or the one that continues a
   * paused run. To stop any other before it starts, use a token. After close it does nothing.
   */
  public void cancel() {
    cancelTraining();
  }

  public synchronized Info.Run runInfo() {
    Fields result = new Fields();
    if (!Native.runInfo(open(), result))
      throw notCompiled();
    return new Info.Run(handle, result);
  }

  /** Whether all epochs are done, or patience has run out. */
  public synchronized boolean isFinished() {
    Fields result = new Fields();
    return Native.runInfo(open(), result) && result.flag("is_finished");
  }

  /** A checkpoint leaves out the frozen base, and records its path. */
  public synchronized void saveCheckpoint(String path) {
    check(Native.saveCheckpoint(open(), Native.text(path)));
  }

  /** In a descriptor, the last checkpoint stays until the new one is on disk. */
  public synchronized void saveCheckpoint(Destination to) {
    try (Loan loan = new Loan()) {
      check(Native.saveCheckpointTo(open(), to.text(), to.number(loan), to.callback(loan, relay)));
    }
  }

  /** Makes training save its checkpoints there, in place of [Model] checkpoint_path. Null undoes it. */
  public synchronized void setCheckpointDestination(Destination to) {
    long model = openOutsideCallbacks();
    try (Loan loan = new Loan(); Loan brief = new Loan()) {
      lend("checkpoints", loan,
          to == null ? Native.removeCheckpointDestination(model)
                     : Native.setCheckpointDestination(model, to.text(), to.number(brief), to.callback(loan, relay)));
    }
  }

  public void resume(String path) {
    resume(Source.path(path));
  }

  public void resume(Source checkpoint) {
    resume(checkpoint, null);
  }

  /** Returns false, and changes nothing, if the file is missing or has no checkpoint yet. */
  public boolean resumeIfSaved(Source checkpoint) {
    Fields result = new Fields();
    resume(checkpoint, result);
    return result.flag("found");
  }

  private synchronized void resume(Source checkpoint, Fields result) {
    try (Loan loan = new Loan()) {
      Source.Opened file = new Source.Opened(this, loan, checkpoint);
      check(Native.resume(open(), file.contents, file.places, result));
    }
  }

  // Evaluating and predicting

  public Metrics evaluate(Split split) {
    return evaluate(split, null);
  }

  /** The listener gets each row of the first output. It may describe the model, but not run it. */
  public synchronized Metrics evaluate(Split split, Consumer<Info.Prediction> listener) {
    try (Loan loan = new Loan()) {
      Fields result = new Fields();
      check(Native.evaluate(open(), split.ordinal(), listenToRows(loan, listener), result));
      return new Metrics(handle, Metrics.Evaluation.LAST_EVALUATION, result);
    }
  }

  public void predict(int samples, FloatBuffer input, FloatBuffer output) {
    predict(samples, new FloatBuffer[] {input}, new FloatBuffer[] {output});
  }

  public synchronized void predict(int samples, FloatBuffer[] inputs, FloatBuffer[] outputs) {
    long model = open();
    check(Native.predict(
        model, samples, Ports.INPUTS.slices(model, samples, inputs), Ports.OUTPUTS.slices(model, samples, outputs)));
  }

  public synchronized void predict(int samples, Map<String, FloatBuffer> inputs, Map<String, FloatBuffer> outputs) {
    predict(
        samples, Ports.INPUTS.inOrder(open(), inputs, NO_BUFFERS), Ports.OUTPUTS.inOrder(open(), outputs, NO_BUFFERS));
  }

  /** Predicts into a buffer for each output. */
  public synchronized void predict(Frame[] frames, FloatBuffer... outputs) {
    long model = open();
    Frame[] fixed = frames.clone();
    check(Native.predictFrames(
        model, Frame.pixels(fixed), Frame.layouts(fixed), Ports.OUTPUTS.slices(model, fixed.length, outputs)));
  }

  /** Gives the values of a model with one output. */
  public synchronized float[] predict(Frame frame) {
    float[] values = new float[Math.toIntExact(outputSizes()[0])];
    FloatBuffer output = floats(values.length);
    predict(new Frame[] {frame}, output);
    output.get(values);
    return values;
  }

  /** Predicts from one row of a table as text, or from the rows of a window, into a buffer for each output. */
  public synchronized void predictRow(String text, FloatBuffer... outputs) {
    long model = open();
    check(Native.predictRow(model, Native.text(text), Ports.OUTPUTS.slices(model, 1, outputs)));
  }

  /** Predicts from a file for each input to a .npy file for each output, to the listener, or both. */
  public synchronized void predictFiles(String[] inputs, String[] outputs, Consumer<Info.Prediction> listener) {
    long model = open();
    try (Loan loan = new Loan()) {
      check(Native.predictFiles(model, Ports.INPUTS.paths(model, inputs),
          outputs == null ? null : Ports.OUTPUTS.paths(model, outputs), listenToRows(loan, listener)));
    }
  }

  /** Predicts from tensors whose axis 0 counts the samples. The caller closes the outputs. */
  public Map<String, Tensor> run(Map<String, Tensor> inputs) {
    return run(false, inputs);
  }

  /** The same into tensors of floats. */
  public synchronized void run(Map<String, Tensor> inputs, Map<String, Tensor> outputs) {
    long model = open();
    try (Loan loan = new Loan()) {
      check(Native.run(model, false, loan.use(Ports.INPUTS.inOrder(model, inputs, NO_TENSORS)),
          loan.use(Ports.OUTPUTS.inOrder(model, outputs, NO_TENSORS))));
    }
  }

  /** Runs inference once, on exactly these tensors, whatever batch_size is. The caller closes the outputs. */
  public Map<String, Tensor> runOnce(Map<String, Tensor> inputs) {
    return run(true, inputs);
  }

  private synchronized Map<String, Tensor> run(boolean once, Map<String, Tensor> named) {
    long model = open();
    Tensor[] inputs = Ports.INPUTS.inOrder(model, named, NO_TENSORS);
    List<Info.Port> ports = outputs();
    Set<Context> contexts = new HashSet<>(Collections.singleton(context));
    if (inputs.length > 0)
      contexts.addAll(inputs[0].contexts);
    Map<String, Tensor> outputs = new LinkedHashMap<>();
    try (Loan loan = new Loan()) {
      long[] made = new long[ports.size()];
      int status = Native.run(model, once, loan.use(inputs), made);
      for (int i = 0; status == 0 && i < made.length; i++) {
        Fields output = new Fields();
        output.putAddress("made", made[i]);
        outputs.put(ports.get(i).name, new Tensor(output, contexts, null));
      }
      check(status);
    } catch (Throwable e) {
      outputs.values().forEach(Tensor::close);
      throw e;
    }
    return outputs;
  }

  /** For profiling, tells the observer of every op from now on. It must not call the model. Null undoes it. */
  public synchronized void observe(Consumer<Info.Op> observer) {
    long model = openOutsideCallbacks();
    try (Loan loan = new Loan()) {
      long callback =
          observer == null ? 0 : listen(loan, Callback.Role.LISTENER, op -> observer.accept(new Info.Op(op)));
      lend("observer", loan, Native.observe(model, callback));
    }
  }

  /** Cancels any training on another thread and waits for it. Closing again does nothing. */
  @Override
  public void close() {
    destroy();
  }
}
