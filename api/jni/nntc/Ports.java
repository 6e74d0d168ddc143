package nntc;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Makes sure that the library can use an application's buffers without leaving them. In nntc_port_kind's order. */
enum Ports {
  INPUTS("input"),
  LABELS("label"),
  OUTPUTS("output");

  private final String word;

  Ports(String word) {
    this.word = word;
  }

  private int count(long model) {
    if (Native.portElements(model, OUTPUTS.ordinal(), 0) < 0)
      throw Model.notCompiled();
    int count = 0;
    while (Native.portElements(model, ordinal(), count) >= 0) count++;
    return count;
  }

  /** The elements of one sample at each port. */
  long[] sizes(long model) {
    long[] sizes = new long[count(model)];
    for (int i = 0; i < sizes.length; i++) sizes[i] = Native.portElements(model, ordinal(), i);
    return sizes;
  }

  List<Info.Port> describe(long model) {
    count(model);
    return Fields.list((i, result) -> Native.port(model, ordinal(), i, result), Info.Port::new);
  }

  int find(long model, String name) {
    Fields result = new Fields();
    Native.check(Native.findPort(model, ordinal(), Native.text(name), result));
    return (int) result.integer("index");
  }

  /** Puts one value for each port into the ports' order, in an array of the type of `empty`. */
  <T> T[] inOrder(long model, Map<String, ? extends T> named, T[] empty) {
    T[] values = Arrays.copyOf(empty, count(model));
    named.forEach((name, value) -> {
      int index = find(model, name);
      if (values[index] != null)
        throw new IllegalArgumentException("the " + word + " '" + name + "' is given twice");
      values[index] = value;
    });
    int missing = Arrays.asList(values).indexOf(null);
    if (missing >= 0) {
      throw new IllegalArgumentException("the " + word + " '" + describe(model).get(missing).name + "' is missing");
    }
    return values;
  }

  ByteBuffer[] paths(long model, String[] paths) {
    requireCount(count(model), paths.length, "paths");
    return Native.texts(paths);
  }

  FloatBuffer[] slices(long model, long samples, FloatBuffer[] buffers) {
    long[] sizes = sizes(model);
    requireCount(sizes.length, buffers.length, "buffers");
    FloatBuffer[] slices = new FloatBuffer[sizes.length];
    for (int i = 0; i < sizes.length; i++) {
      String name = word + " " + i;
      slices[i] = slice(name, buffers[i], this == OUTPUTS);
      if (sizes[i] > 0 && slices[i].capacity() / sizes[i] < samples) {
        throw new IllegalArgumentException(
            name + " has " + slices[i].capacity() + " floats left, too few for " + samples + " samples of " + sizes[i]);
      }
    }
    return slices;
  }

  private void requireCount(int wanted, int given, String what) {
    if (given != wanted) {
      throw new IllegalArgumentException("the model takes " + wanted + " " + word + " " + what + ", not " + given);
    }
  }

  /** From the position to the limit, which no other thread can then move. */
  static FloatBuffer slice(String name, FloatBuffer buffer, boolean isWritten) {
    FloatBuffer slice = buffer.slice();
    String fault = !slice.isDirect()                 ? "is not direct"
        : slice.order() != ByteOrder.nativeOrder()   ? "is not in native byte order"
        : Native.addressOf(slice) % Float.BYTES != 0 ? "does not start at a multiple of 4 bytes"
        : isWritten && slice.isReadOnly()            ? "is read-only"
                                                     : null;
    if (fault != null) {
      throw new IllegalArgumentException(name + " " + fault + "; Model.floats makes a buffer that serves");
    }
    return slice;
  }
}
