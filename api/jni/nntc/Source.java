package nntc;

import java.io.FileDescriptor;
import java.nio.ByteBuffer;
import java.util.Objects;

/** Where a model or weights are read from. What it refers to is needed only during the call that takes it. */
public final class Source {
  private static final int AT_PATH = 0, IN_BUFFER = 1, IN_DESCRIPTOR = 2, FIELDS = 4;

  private final int kind, number;
  private final ByteBuffer content;
  private final FileDescriptor descriptor;
  private final long offset, length;

  private Source(int kind, ByteBuffer content, FileDescriptor descriptor, int number, long offset, long length) {
    this.kind = kind;
    this.content = content;
    this.descriptor = descriptor;
    this.number = number;
    this.offset = offset;
    this.length = length;
  }

  public static Source path(String path) {
    return new Source(AT_PATH, Native.text(Objects.requireNonNull(path, "path")), null, -1, 0, -1);
  }

  /** From the position to the limit of a direct or mapped buffer. The bytes are not copied. */
  public static Source buffer(ByteBuffer bytes) {
    if (!bytes.isDirect()) throw new IllegalArgumentException("the buffer is not direct");
    ByteBuffer slice = bytes.slice();
    return new Source(IN_BUFFER, slice, null, -1, 0, slice.capacity());
  }

  /** A stretch of a regular file, which stays open and keeps its position. A length of -1 means all the rest. */
  public static Source descriptor(FileDescriptor descriptor, long offset, long length) {
    return new Source(IN_DESCRIPTOR, null, Objects.requireNonNull(descriptor, "descriptor"), -1, offset, length);
  }

  /** The same by number, as from Android's ParcelFileDescriptor.getFd. */
  public static Source descriptor(int number, long offset, long length) {
    return new Source(IN_DESCRIPTOR, null, null, number, offset, length);
  }

  static ByteBuffer[] contents(Source... sources) {
    ByteBuffer[] contents = new ByteBuffer[sources.length];
    for (int i = 0; i < sources.length; i++) contents[i] = sources[i].content;
    return contents;
  }

  /** A descriptor's number is read only now, since after a close it could be another file's. */
  static long[] places(Source... sources) {
    long[] places = new long[FIELDS * sources.length];
    for (int i = 0; i < sources.length; i++) {
      Source s = sources[i];
      int number = s.descriptor == null ? s.number : Native.descriptorNumber(s.descriptor);
      System.arraycopy(new long[] {s.kind, number, s.offset, s.length}, 0, places, FIELDS * i, FIELDS);
    }
    return places;
  }
}
