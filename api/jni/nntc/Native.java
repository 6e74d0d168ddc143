package nntc;

import java.io.FileDescriptor;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;

/** The functions of natives.c. They trust their arguments, and read each buffer from its start. */
final class Native {
  static {
    System.loadLibrary("nntrainer-c-jni");
  }

  private Native() {}

  /** As C takes it. Null stays null. */
  static ByteBuffer text(String text) {
    if (text == null) return null;
    if (text.indexOf('\0') >= 0) throw new IllegalArgumentException("a text holds a null character");
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    return ByteBuffer.allocateDirect(bytes.length + 1).put(bytes);
  }

  static String string(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  static native byte[] lastError();
  static native boolean isAligned(FloatBuffer floats);
  static native int descriptorNumber(FileDescriptor descriptor);
  static native long create(Relay relay);
  static native void destroy(long model);
  static native int set(long model, ByteBuffer section, ByteBuffer key, ByteBuffer value);
  static native int compile(long model, int mode);
  static native long poolBytes(long model);
  static native long portElements(long model, int kind, int index);
  static native int read(long model, ByteBuffer[] contents, long[] places);
  static native int readIni(long model, ByteBuffer[] contents, long[] places);
  static native int loadWeights(long model, ByteBuffer[] contents, long[] places, int flags);
  static native int saveWeights(long model, ByteBuffer path, ByteBuffer dtype, int flags);
  static native int saveCheckpoint(long model, ByteBuffer path);
  static native int resume(long model, ByteBuffer path);
  static native int trainBatch(long model, int samples, FloatBuffer[] inputs, FloatBuffer[] labels, double[] loss);
  static native int predictRow(long model, ByteBuffer text, FloatBuffer[] outputs);
  static native int predict(long model, int samples, FloatBuffer[] inputs, FloatBuffer[] outputs);
  static native int setSamples(long model, int split, int samples, FloatBuffer[] inputs, FloatBuffer[] labels);
  static native int train(long model);
  static native int trainSteps(long model, long steps);
  static native void cancel(long model);
  static native boolean isFinished(long model);
  static native int evaluate(long model, int split, Metrics[] result);
  static native byte[] weightName(long model, int index);
  static native long[] weightShape(long model, int index);
  static native int getWeight(long model, ByteBuffer name, FloatBuffer values, int count);
  static native int setWeight(long model, ByteBuffer name, FloatBuffer values, int count);
  static native int acceptInitialWeights(long model);
  static native int setTrainable(long model, ByteBuffer[] layers, boolean trainable);
  static native int addClasses(long model, ByteBuffer layer, int count);
}
