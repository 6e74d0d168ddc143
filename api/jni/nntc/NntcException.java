package nntc;

/** A call that the library refused or could not finish. The message names the cause. */
public final class NntcException extends RuntimeException {
  /** As nntc_status describes them, and in its order. */
  public enum Status {
    /** A code that is newer than this class. */
    UNKNOWN,
    BAD_CALL,
    BAD_MODEL,
    BAD_DATA,
    IO_ERROR,
    NO_MEMORY,
    NOT_FINITE,
    CHECK_FAILED,
    CANCELLED,
  }

  private static final long serialVersionUID = 1;
  private final Status status;

  NntcException(int code, String message) {
    super(message);
    status = code > 0 && code < Status.values().length ? Status.values()[code] : Status.UNKNOWN;
  }

  public Status getStatus() {
    return status;
  }
}
