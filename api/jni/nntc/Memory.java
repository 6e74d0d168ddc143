package nntc;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Copies between arrays and native memory. No view of the library's memory may reach an application. */
final class Memory {
  private static final int MAX_RANK = 6;

  private Memory() {}

  /** Zeros, aligned for any type. */
  static ByteBuffer allocate(long bytes) {
    return ByteBuffer.allocateDirect(Math.toIntExact(bytes)).order(ByteOrder.nativeOrder());
  }

  static ByteBuffer at(long address, long bytes) {
    if (bytes == 0)
      return allocate(0);
    return Native.bytesAt(address, Math.toIntExact(bytes)).order(ByteOrder.nativeOrder());
  }

  /** From the position to the limit, which no other thread can then move. */
  static ByteBuffer slice(ByteBuffer buffer, boolean isWritten) {
    if (!buffer.isDirect())
      throw new IllegalArgumentException("the buffer is not direct");
    if (isWritten && buffer.isReadOnly())
      throw new IllegalArgumentException("the buffer is read-only");
    return buffer.slice();
  }

  static ByteBuffer of(byte[] values) {
    return allocate(values.length).put(values);
  }

  /** Null stays null. */
  static Buffer of(int[] values) {
    return values == null ? null : allocate((long) values.length * Integer.BYTES).asIntBuffer().put(values);
  }

  static Buffer of(float[] values) {
    return allocate((long) values.length * Float.BYTES).asFloatBuffer().put(values);
  }

  /** A copy of a shape or an index that fits an nntc_shape. */
  static long[] shape(long[] sizes) {
    if (sizes.length > MAX_RANK)
      throw new IllegalArgumentException("the limit is " + MAX_RANK + " axes");
    return sizes.clone();
  }

  static long elements(long[] shape) {
    long count = 1;
    for (long size : shape) count = Math.multiplyExact(count, size);
    return count;
  }

  static byte[] bytes(ByteBuffer from, long count) {
    byte[] values = new byte[Math.toIntExact(count)];
    from.get(values);
    return values;
  }

  static float[] floats(long address, long count) {
    float[] values = new float[Math.toIntExact(count)];
    at(address, count * Float.BYTES).asFloatBuffer().get(values);
    return values;
  }

  static int[] ints(long address, long count) {
    int[] values = new int[Math.toIntExact(count)];
    at(address, count * Integer.BYTES).asIntBuffer().get(values);
    return values;
  }

  static List<String> strings(long address, long count) {
    List<String> strings = new ArrayList<>();
    for (int i = 0; i < count; i++) strings.add(Native.string(Native.textAt(Native.pointerAt(address, i))));
    return Collections.unmodifiableList(strings);
  }

  static void write(long address, float[] values) {
    at(address, (long) values.length * Float.BYTES).asFloatBuffer().put(values);
  }
}
