package nntc;

import java.io.FileDescriptor;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Objects;

/** Where weights or a checkpoint are saved. */
public final class Destination {
  /** It must not call the model. */
  public interface Writer {
    /** Takes a file's bytes in order. The offset 0 starts a file. */
    void write(long offset, byte[] bytes) throws IOException;

    /** Says that the file is whole. Only then may it replace an earlier one. */
    default void finish() throws IOException {}
  }

  private ByteBuffer path;
  private FileDescriptor descriptor;
  private int number = -1;
  private Writer writer;

  private Destination() {}

  public static Destination path(String path) {
    Destination to = new Destination();
    to.path = Native.text(Objects.requireNonNull(path, "path"));
    return to;
  }

  /** A regular file that is not open for appending. For checkpoints it must be open for reading too. */
  public static Destination descriptor(FileDescriptor descriptor) {
    Destination to = new Destination();
    to.descriptor = Objects.requireNonNull(descriptor, "descriptor");
    return to;
  }

  /** The same by number, as from Android's ParcelFileDescriptor.getFd. */
  public static Destination descriptor(int number) {
    Destination to = new Destination();
    to.number = number;
    return to;
  }

  public static Destination callback(Writer writer) {
    Destination to = new Destination();
    to.writer = Objects.requireNonNull(writer, "writer");
    return to;
  }

  // These three are the arguments of files.c, and last as long as the loan.

  ByteBuffer text() {
    return path;
  }

  int number(Loan loan) {
    return descriptor == null ? number : loan.use(descriptor);
  }

  long callback(Loan loan, Relay relay) {
    return writer == null ? 0 : loan.use(relay, Callback.Role.SERVICE, this::write);
  }

  private long write(Fields request) throws IOException {
    long count = request.integer("count");
    if (count == 0)
      writer.finish();
    for (long done = 0; done < count; done += Source.PIECE_BYTES) {
      long size = Math.min(Source.PIECE_BYTES, count - done);
      writer.write(
          request.integer("offset") + done, Memory.bytes(Memory.at(request.address("bytes") + done, size), size));
    }
    return 1;
  }
}
