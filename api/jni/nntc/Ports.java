package nntc;

import java.nio.ByteOrder;
import java.nio.FloatBuffer;

/** Makes sure that the library can use an application's buffers without leaving them. In nntc_port_kind's order. */
enum Ports {
  INPUTS("input"),
  LABELS("label"),
  OUTPUTS("output");

  private final String word;

  Ports(String word) {
    this.word = word;
  }

  /** The elements of one sample at each port. */
  long[] sizes(long model) {
    if (Native.poolBytes(model) < 0) throw Model.notCompiled();
    int count = 0;
    while (Native.portElements(model, ordinal(), count) >= 0) count++;
    long[] sizes = new long[count];
    for (int i = 0; i < count; i++) sizes[i] = Native.portElements(model, ordinal(), i);
    return sizes;
  }

  FloatBuffer[] slices(long model, int samples, FloatBuffer[] buffers) {
    long[] sizes = sizes(model);
    if (buffers.length != sizes.length) {
      throw new IllegalArgumentException(
          "the model takes " + sizes.length + " " + word + " buffers, not " + buffers.length);
    }
    FloatBuffer[] slices = new FloatBuffer[sizes.length];
    for (int i = 0; i < sizes.length; i++) {
      String name = word + " " + i;
      slices[i] = slice(name, buffers[i], this == OUTPUTS);
      if (slices[i].capacity() / sizes[i] < samples) {
        throw new IllegalArgumentException(
            name + " has " + slices[i].capacity() + " floats left, too few for " + samples + " samples of " + sizes[i]);
      }
    }
    return slices;
  }

  /** From the position to the limit, which no other thread can then move. */
  static FloatBuffer slice(String name, FloatBuffer buffer, boolean isWritten) {
    FloatBuffer slice = buffer.slice();
    String fault = !slice.isDirect()               ? "is not direct"
        : slice.order() != ByteOrder.nativeOrder() ? "is not in native byte order"
        : !Native.isAligned(slice)                 ? "does not start at a multiple of 4 bytes"
        : isWritten && slice.isReadOnly()          ? "is read-only"
                                                   : null;
    if (fault != null)
      throw new IllegalArgumentException(name + " " + fault + "; Model.floats makes a buffer that serves");
    return slice;
  }
}
