package nntc;

import java.nio.ByteBuffer;

/** Stands for one job, which may span several training calls and models. See Model.setCancelToken. */
public final class CancelToken {
  final ByteBuffer memory = Memory.allocate(Native.cancelTokenBytes());

  /** Cancels the job for good, from any thread: its training calls fail with the status CANCELLED. */
  public void cancel() {
    Native.cancel(memory);
  }
}
