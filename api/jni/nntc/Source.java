package nntc;

import java.io.FileDescriptor;
import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * Where a file is read from. But for a lasting buffer, what it refers to is needed only during the call that takes it.
 */
public final class Source {
  /** It is asked in any order, and must not call the model. */
  public interface Reader {
    /** Fills in all of the bytes. */
    void read(long offset, byte[] bytes) throws IOException;
  }

  private enum Kind { AT_PATH, IN_BUFFER, IN_DESCRIPTOR, IN_LASTING_BUFFER, IN_CALLBACK }

  /** The most bytes that pass through a reader or a writer at once. */
  static final int PIECE_BYTES = 1 << 16;

  private final Kind kind;
  private final long offset, length;
  private ByteBuffer content;
  private FileDescriptor descriptor;
  private int number;
  private Reader reader;

  private Source(Kind kind, long offset, long length) {
    this.kind = kind;
    this.offset = offset;
    this.length = length;
  }

  public static Source path(String path) {
    Source source = new Source(Kind.AT_PATH, 0, -1);
    source.content = Native.text(Objects.requireNonNull(path, "path"));
    return source;
  }

  /** From the position to the limit of a direct or mapped buffer. The bytes are not copied. */
  public static Source buffer(ByteBuffer bytes) {
    return inMemory(Kind.IN_BUFFER, Memory.slice(bytes, false));
  }

  /**
   * The same for bytes that stay as they are until the model is closed. Frozen weights are then used where they lie.
   */
  public static Source lastingBuffer(ByteBuffer bytes) {
    return inMemory(Kind.IN_LASTING_BUFFER, Memory.slice(bytes, false));
  }

  /** A copy of the bytes. */
  public static Source bytes(byte[] bytes) {
    return inMemory(Kind.IN_BUFFER, Memory.of(bytes));
  }

  private static Source inMemory(Kind kind, ByteBuffer content) {
    Source source = new Source(kind, 0, content.capacity());
    source.content = content;
    return source;
  }

  /** A range of a regular file, which stays open and keeps its position. A length of -1 means all the rest. */
  public static Source descriptor(FileDescriptor descriptor, long offset, long length) {
    Source source = new Source(Kind.IN_DESCRIPTOR, offset, length);
    source.descriptor = Objects.requireNonNull(descriptor, "descriptor");
    return source;
  }

  /** The same by number, as from Android's ParcelFileDescriptor.getFd. */
  public static Source descriptor(int number, long offset, long length) {
    Source source = new Source(Kind.IN_DESCRIPTOR, offset, length);
    source.number = number;
    return source;
  }

  public static Source callback(Reader reader, long length) {
    Source source = new Source(Kind.IN_CALLBACK, 0, length);
    source.reader = Objects.requireNonNull(reader, "reader");
    return source;
  }

  private long read(Fields request) throws IOException {
    long count = request.integer("count");
    for (long done = 0; done < count; done += PIECE_BYTES) {
      byte[] piece = new byte[(int) Math.min(PIECE_BYTES, count - done)];
      reader.read(request.integer("offset") + done, piece);
      Memory.at(request.address("bytes") + done, piece.length).put(piece);
    }
    return 1;
  }

  /** Sources as files.c takes them, for as long as the loan lasts. */
  static final class Opened {
    private static final int PLACE_FIELDS = 4;
    final Buffer[] contents;
    final long[] places;

    Opened(Model model, Loan loan, Source... sources) {
      contents = new Buffer[sources.length];
      places = new long[PLACE_FIELDS * sources.length];
      for (int i = 0; i < sources.length; i++) {
        Source source = sources[i];
        long number = source.number;
        if (source.descriptor != null)
          number = loan.use(source.descriptor);
        if (source.reader != null)
          number = loan.use(model.relay, Callback.Role.SERVICE, source::read);
        if (source.kind == Kind.IN_LASTING_BUFFER)
          model.keepUntilClosed(source.content);
        contents[i] = source.content;
        long[] place = {source.kind.ordinal(), number, source.offset, source.length};
        System.arraycopy(place, 0, places, PLACE_FIELDS * i, PLACE_FIELDS);
      }
    }
  }
}
