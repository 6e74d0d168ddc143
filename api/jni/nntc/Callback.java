package nntc;

import java.io.IOException;
import java.io.UncheckedIOException;

/** Java code that the library can call, until this is closed. It returns 0 to C for a failure, or to stop. */
final class Callback {
  enum Role {
    LOG,
    /** It is told of what happens. Once any callback has thrown, it and the log are no longer called. */
    LISTENER,
    /** It serves data or files, which a call needs to finish in order. */
    SERVICE,
  }

  interface Body {
    long run(Fields arguments) throws IOException;
  }

  private final Relay relay;
  private final Role role;
  private final Body body;
  /** What C takes as its user data. */
  final long reference;

  Callback(Relay relay, Role role, Body body) {
    this.relay = relay;
    this.role = role;
    this.body = body;
    reference = Native.newReference(this);
    if (reference == 0)
      throw new OutOfMemoryError("in the binding of nntrainer-c");
  }

  /** C calls it by name. */
  long call(Fields arguments) {
    Throwable first = relay.thrown;
    if (first != null && role != Role.SERVICE)
      return 0;
    Role outer = relay.role;
    relay.role = role;
    relay.thrown = null;
    try {
      return body.run(arguments);
    } catch (Throwable e) {
      boolean isDeclared = e instanceof IOException && role == Role.SERVICE;
      if (first == null)
        first = isDeclared ? new UncheckedIOException((IOException) e) : e;
      return 0;
    } finally {
      relay.role = outer;
      relay.thrown = first;
    }
  }

  void close() {
    Native.deleteReference(reference);
  }
}
