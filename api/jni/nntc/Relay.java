package nntc;

/** The state of one model's callbacks. What they throw waits here, so that the library finishes its call in order. */
final class Relay {
  /** The first exception from a callback of the innermost call. */
  Throwable thrown;
  /** That of the innermost callback that is running, or null. */
  Callback.Role role;

  /** Ends a call into the library. Kotlin's listeners can throw checked exceptions, which pass as they are. */
  @SuppressWarnings("unchecked")
  <T extends Throwable> void check(int status) throws T {
    Throwable first = thrown;
    thrown = null;
    NntcException failure = Native.failure(status);
    if (first != null && failure != null)
      first.addSuppressed(failure);
    if (first != null)
      throw(T) first;
    if (failure != null)
      throw failure;
  }
}
