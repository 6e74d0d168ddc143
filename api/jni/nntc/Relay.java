package nntc;

import java.util.function.Consumer;

/** Takes the library's callbacks. What a listener throws waits here, so that the library finishes its call in order. */
final class Relay {
  private final Consumer<String> log;
  private Throwable thrown;
  Progress.Listener listener;
  boolean isInListener, isInLog;

  Relay(Consumer<String> log) {
    this.log = log;
  }

  void warning(byte[] message) {
    if (log == null || thrown != null) return;
    isInLog = true;
    try {
      log.accept(Native.string(message));
    } catch (Throwable e) {
      thrown = e;
    } finally {
      isInLog = false;
    }
  }

  boolean step(long epoch, long epochs, long epochStep, long epochSteps, long steps, long samples, double loss,
      Metrics validation) {
    if (listener == null || thrown != null) return thrown == null;
    isInListener = true;
    try {
      return listener.onStep(new Progress(epoch, epochs, epochStep, epochSteps, steps, samples, loss, validation));
    } catch (Throwable e) {
      thrown = e;
      return false;
    } finally {
      isInListener = false;
    }
  }

  /** Ends a call into the library. Kotlin's listeners can throw checked exceptions, which pass as they are. */
  @SuppressWarnings("unchecked")
  <T extends Throwable> void check(int status) throws T {
    NntcException failure = status == 0 ? null : new NntcException(status, Native.string(Native.lastError()));
    Throwable first = thrown;
    thrown = null;
    if (first != null && failure != null) first.addSuppressed(failure);
    if (first != null) throw (T) first;
    if (failure != null) throw failure;
  }
}
