package nntc;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.concurrent.atomic.AtomicReference;

/** Lets the library call a dtype or a quantizer, on any thread, until this is closed. */
final class Codec {
  private static final int ENCODE = 0, DECODE = 1, FIT = 2, QUANTIZE = 3;
  private static final ThreadLocal<Codec> RUNNING = new ThreadLocal<>();

  /** What C keeps of it. */
  final ByteBuffer state = Memory.allocate(Native.codecBytes());
  final long reference;
  private final Dtype dtype;
  private final Quantizer quantizer;
  private final AtomicReference<Throwable> thrown;

  /** One of the first two is null. The last gets the first exception. */
  Codec(Dtype dtype, Quantizer quantizer, AtomicReference<Throwable> thrown) {
    this.dtype = dtype;
    this.quantizer = quantizer;
    this.thrown = thrown;
    reference = Native.newReference(this);
    if (reference == 0)
      throw new OutOfMemoryError("in the binding of nntrainer-c");
  }

  static boolean isRunningOnThisThread() {
    return RUNNING.get() != null;
  }

  /** C calls it by name. It returns false for a failure. */
  boolean call(int function, ByteBuffer output, ByteBuffer readable) {
    Codec outer = RUNNING.get();
    try {
      RUNNING.set(this);
      ByteBuffer input = readable.asReadOnlyBuffer();
      switch (function) {
        case ENCODE: dtype.encode(output.order(ByteOrder.nativeOrder()), floats(input)); break;
        case DECODE: dtype.decode(floats(output), input.order(ByteOrder.nativeOrder())); break;
        case FIT: quantizer.fit(floats(output), floats(input)); break;
        case QUANTIZE: quantizer.quantize(floats(input), floats(output)); break;
        default: quantizer.dequantize(floats(input), floats(output));
      }
      return true;
    } catch (Throwable e) {
      thrown.compareAndSet(null, e);
      return false;
    } finally {
      RUNNING.set(outer);
    }
  }

  private static FloatBuffer floats(ByteBuffer bytes) {
    return bytes.order(ByteOrder.nativeOrder()).asFloatBuffer();
  }

  void close() {
    Native.deleteReference(reference);
  }
}
