package nntc;

import java.io.FileDescriptor;
import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** The functions of the JNI library, by C file. They trust their arguments, and read each buffer from its start. */
final class Native {
  static {
    System.loadLibrary("nntrainer-c-jni");
    // Before Android 13 an app has no TMPDIR, but this is its cache folder.
    check(setDefaultTemporaryFolder(text(System.getProperty("java.io.tmpdir"))));
  }

  private static final int OUT_OF_MEMORY = -1;

  private Native() {}

  /** As C takes it. Null stays null. */
  static ByteBuffer text(String text) {
    if (text == null)
      return null;
    if (text.indexOf('\0') >= 0)
      throw new IllegalArgumentException("a text holds a null character");
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    return ByteBuffer.allocateDirect(bytes.length + 1).put(bytes);
  }

  static ByteBuffer[] texts(String... texts) {
    ByteBuffer[] all = new ByteBuffer[texts.length];
    for (int i = 0; i < all.length; i++) all[i] = text(texts[i]);
    return all;
  }

  /** Null stays null. */
  static String string(byte[] bytes) {
    return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
  }

  /** The exception for a status that this thread has just been given, or null if that is success. */
  static NntcException failure(int status) {
    if (status == OUT_OF_MEMORY)
      throw new OutOfMemoryError("in the binding of nntrainer-c");
    return status == 0 ? null : new NntcException(status, string(lastError()));
  }

  static void check(int status) {
    if (status != 0)
      throw failure(status);
  }

  // natives.c
  static native byte[] lastError();
  static native byte[] version();
  static native int setDefaultTemporaryFolder(ByteBuffer folder);
  static native long newReference(Object object);
  static native void deleteReference(long reference);
  static native long addressOf(Buffer buffer);
  static native ByteBuffer bytesAt(long address, int count);
  static native long pointerAt(long array, int index);
  static native byte[] textAt(long address);

  // descriptors.c
  static native int duplicate(FileDescriptor descriptor) throws IOException;
  static native void closeDescriptor(int number);

  // model.c
  static native int createContext(Fields result);
  static native void destroyContext(long context);
  static native int setLog(long context, long callback);
  static native int setSwapFiles(long context, long callback);
  static native int create(long context, Fields result);
  static native void destroy(long model);
  static native int compile(long model, int mode);
  static native int compileForWeights(long model, int mode, ByteBuffer[] paths);
  static native boolean plan(long model, Fields result);
  static native boolean layer(long model, int index, Fields result);
  static native boolean buffer(long model, int index, Fields result);
  static native boolean port(long model, int kind, int index, Fields result);
  static native long portElements(long model, int kind, int index);
  static native int findPort(long model, int kind, ByteBuffer name, Fields result);
  static native int leastBudget(long model, Fields result);
  static native int releaseArena(long model);
  static native int useMemory(long model, Buffer block, int bytes);
  static native boolean weight(long model, int index, Fields result);
  static native int getWeight(long model, ByteBuffer name, Buffer values, int count);
  static native int setWeight(long model, ByteBuffer name, Buffer values, int count);
  static native boolean entry(long model, int index, Fields result);
  static native int getEntry(long model, ByteBuffer name, Buffer data, int capacity, Fields result);
  static native int setEntry(long model, ByteBuffer name, Buffer data, int bytes);
  static native byte[] className(long model, int index);
  static native int setClassNames(long model, ByteBuffer[] names);
  static native int shareWeights(long model, long from);
  static native int acceptInitialWeights(long model);
  static native int setTrainable(long model, ByteBuffer[] layers, boolean trainable);
  static native int addClasses(long model, ByteBuffer layer, int count);
  static native int useNntrainerConventions(long model);
  static native boolean nntrainerWeight(long model, ByteBuffer layer, int index, Fields result);
  static native int getNntrainerWeight(long model, ByteBuffer layer, int index, Buffer values, int count);

  // description.c
  static native int set(long model, ByteBuffer section, ByteBuffer key, ByteBuffer value);
  static native byte[] get(long model, ByteBuffer section, ByteBuffer key);
  static native boolean section(long model, int index, Fields result);
  static native boolean key(long model, ByteBuffer section, int index, Fields result);
  static native int sectionKindOf(ByteBuffer name);
  static native int expand(long model);
  static native int copySection(long model, ByteBuffer name, long from, ByteBuffer fromName);
  static native int writeIni(long model, ByteBuffer path);
  static native int checkKey(long context, int kind, ByteBuffer type, ByteBuffer key, ByteBuffer value, Fields result);
  static native boolean layerTypeIsSource(long context, ByteBuffer type);

  // files.c
  static native int read(long model, Buffer[] contents, long[] places);
  static native int readIni(long model, Buffer[] contents, long[] places);
  static native int loadWeights(long model, Buffer[] contents, long[] places, int flags);
  static native int saveWeights(long model, ByteBuffer path, int fd, long callback, ByteBuffer dtype, int flags);
  static native int convertWeights(long model, ByteBuffer[] sources, ByteBuffer path, ByteBuffer dtype, int flags);
  static native int export(long model, ByteBuffer path, ByteBuffer format);
  static native int saveReport(long model, ByteBuffer path, ByteBuffer signature, ByteBuffer text);
  static native boolean savedTensor(long model, int index, Fields result);
  static native int saveCheckpoint(long model, ByteBuffer path);
  static native int saveCheckpointTo(long model, ByteBuffer path, int fd, long callback);
  static native int setCheckpointDestination(long model, ByteBuffer path, int fd, long callback);
  static native int removeCheckpointDestination(long model);
  static native int resume(long model, Buffer[] contents, long[] places, Fields result);
  static native int beginRound(long model);
  static native int takeUpdate(
      long model, int kind, ByteBuffer dtype, long samples, Buffer data, int capacity, Fields result);
  static native int applyUpdates(long model, int kind, Buffer[] contents, long[] places);
  static native int checkUpdate(long model, int kind, Buffer[] contents, long[] places, Fields result);
  static native int openWeightFile(long context, ByteBuffer path, Fields result);
  static native void closeWeightFile(long file);
  static native boolean storedTensor(long file, int index, Fields result);
  static native int readStoredTensor(long file, ByteBuffer name, Fields result);
  static native int writeWeightFile(ByteBuffer path, ByteBuffer[] names, long[] tensors);

  // run.c
  static native boolean hasData(long model, int split);
  static native int setSamples(long model, int split, int samples, Buffer[] inputs, Buffer[] labels);
  static native int setSampleTensors(long model, int split, long[] inputs, long[] labels);
  static native int setSampleFunction(long model, int split, long count, long callback);
  static native int setGenerator(long model, int split, long callback);
  static native int train(long model, long callback);
  static native int trainSteps(long model, long steps, long callback);
  static native int trainBatch(long model, int samples, Buffer[] inputs, Buffer[] labels, Fields result);
  static native int trainTensors(long model, long[] inputs, long[] labels, Fields result);
  static native void cancelModel(long model);
  static native int cancelTokenBytes();
  static native void cancel(Buffer token);
  static native int setCancelToken(long model, Buffer token);
  static native boolean runInfo(long model, Fields result);
  static native void metricsAt(long address, Fields result);
  static native boolean metric(long model, int evaluation, int index, Fields result);
  static native int evaluate(long model, int split, long callback, Fields result);
  static native int predict(long model, int samples, Buffer[] inputs, Buffer[] outputs);
  static native int predictRow(long model, ByteBuffer text, Buffer[] outputs);
  static native int predictFiles(long model, ByteBuffer[] inputs, ByteBuffer[] outputs, long callback);
  static native int run(long model, boolean once, long[] inputs, long[] outputs);
  static native int observe(long model, long callback);
  static native int convertFrame(long model, int input, Buffer[] pixels, int[] layouts, Buffer sample);
  static native int predictFrames(long model, Buffer[] pixels, int[] layouts, Buffer[] outputs);
  static native int trainFrames(long model, Buffer[] pixels, int[] layouts, Buffer classes, Fields result);
  static native int setSampleFrames(long model, int split, Buffer[] pixels, int[] layouts, Buffer classes);

  // tensors.c
  static native int createTensor(
      long context, ByteBuffer dtype, long[] shape, int layout, Buffer memory, int bytes, Fields result);
  static native void destroyTensor(long tensor);
  static native void describeTensor(long tensor, Fields result);
  static native int view(long source, long first, long[] shape, Fields result);
  static native int reshape(long source, long[] shape, Fields result);
  static native int slice(long source, int axis, long begin, long end, Fields result);
  static native int transpose(long source, Buffer axes, Fields result);
  static native int getElement(long tensor, long[] index, Fields result);
  static native int setElement(long tensor, long[] index, float value);
  static native int fill(long tensor, float value);
  static native int fillUniform(long tensor, float low, float high, long seed);
  static native int fillNormal(long tensor, float mean, float deviation, long seed);
  static native int copy(long target, long source);
  static native int convert(long target, long source);
  static native int compare(long a, long b, Fields result);
  static native int setScales(long tensor, Buffer scales, Buffer zeroPoints, int count);
  static native int quantizeTensor(long target, long source);
  static native int quantizeWith(long target, long source, Buffer scales, Buffer zeroPoints, int count);
  static native int dequantize(long target, long source);
  static native int print(long tensor, Fields result);
  static native int combine(long result, long a, int operator, long b);
  static native int reduce(long result, int reducer, long x);
  static native int argmax(long x, int axis, Buffer indices, int count);
  static native int matmul(long result, long a, long b);
  static native int createPool(long context, Fields result);
  static native void destroyPool(long pool);
  static native int request(long pool, ByteBuffer dtype, long[] shape, int layout, int first, int last, Fields result);
  static native int planPool(long pool, Fields result);
  static native int allocatePool(long pool);

  // integer.c
  static native int quantize(long model, ByteBuffer path, ByteBuffer activations, ByteBuffer weightDtype,
      int calibration, int flags, int saveFlags, long samples, ByteBuffer[] sources, Buffer[] inputs,
      ByteBuffer[] inputPaths, long[] inputTensors);
  static native boolean quantization(long model, Fields result);
  static native boolean wideTensor(long model, int index, Fields result);
  static native boolean quantizedLayer(long model, int index, Fields result);
  static native void multiplierFromReal(double real, boolean flushes, Fields result);
  static native int applyMultiplier(int mantissa, int exponent, long x);
  static native int activationCodeRange(
      float scale, int zeroPoint, float realMin, float realMax, int minCode, int maxCode, Fields result);
  static native int affineFromRange(float min, float max, int minCode, int maxCode, boolean symmetric, Fields result);

  // generation.c
  static native int tokenize(long model, ByteBuffer text, Fields result);
  static native int tokenizeChat(long model, ByteBuffer[] roles, ByteBuffer[] contents, Fields result);
  static native int detokenize(long model, Buffer ids, int count, Fields result);
  static native int generationDefaults(long model, Fields result);
  static native int generate(long model, Buffer prompt, int promptCount, long maxTokens, double temperature, long topK,
      double topP, double repetitionPenalty, long seed, ByteBuffer[] stopStrings, Buffer stopTokens, int stopTokenCount,
      boolean ignoresEos, long callback, Fields result);
  static native int planGeneration(long model, long tokens);

  // dtypes.c
  static native int codecBytes();
  static native int addDtype(long context, Buffer state, long codec, Buffer hasFailed, ByteBuffer name,
      int blockElements, int blockBytes, ByteBuffer quantizer, int minCode, int maxCode);
  static native int addQuantizer(
      long context, Buffer state, long codec, Buffer hasFailed, ByteBuffer name, int scalesPerGroup);

  // layers.c
  static native void operandAt(long operands, int index, Fields result);
  static native int layerKeyBytes();
  static native int addLayerType(long context, ByteBuffer name, ByteBuffer[] keys, ByteBuffer[] fallbacks, Buffer table,
      int minInputs, int maxInputs, long callback);
  static native int buildInput(long builder, int index);
  static native void buildShape(long builder, int value, Fields result);
  static native boolean buildIsTraining(long builder);
  static native byte[] buildText(long builder, ByteBuffer key);
  static native double buildNumber(long builder, ByteBuffer key);
  static native int buildWeight(long builder, ByteBuffer name, long[] shape, ByteBuffer initializer);
  static native int buildLayer(
      long builder, ByteBuffer name, ByteBuffer type, ByteBuffer keys, Buffer inputs, int count);
  static native int buildOp(long builder, long callback, boolean hasBackward, boolean samplesAreIndependent,
      Buffer inputs, int count, long[] outputShape);
  static native void buildOutput(long builder, int value);
  static native int buildRefuse(long builder, ByteBuffer cause);
  static native int checkLayer(
      long context, ByteBuffer type, ByteBuffer keys, long[][] inputShapes, float[] ranges, long[][] outputShapes);
}
