package nntc;

import java.util.function.LongConsumer;

/** An object of the library, which is destroyed once it is closed and nothing uses it any more. */
final class Handle {
  private final String kind;
  private final long address;
  private final LongConsumer destroy;
  private int users = 1;
  private boolean isClosed;

  Handle(String kind, Fields made, LongConsumer destroy) {
    this.kind = kind;
    this.address = made.address("made");
    this.destroy = destroy;
  }

  /** Gives the address, which is valid until the matching release. */
  synchronized long acquire() {
    if (isClosed)
      throw new IllegalStateException("the " + kind + " is closed");
    users++;
    return address;
  }

  /** Adds a user on behalf of one that has not yet released it. */
  synchronized void retain() {
    users++;
  }

  synchronized void release() {
    if (--users == 0)
      destroy.accept(address);
  }

  synchronized void close() {
    if (isClosed)
      return;
    isClosed = true;
    release();
  }
}
