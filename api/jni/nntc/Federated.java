package nntc;

import java.nio.ByteBuffer;

/** A model's part in federated learning, as federated.h has it. Model.federated gives it. */
public final class Federated {
  /** A client sends deltas, and keeps its residual across a restart. The server sends weights. */
  public enum Kind { DELTA, WEIGHTS, RESIDUAL }

  public static final class UpdateInfo extends Info {
    public final long samples = fields.integer("samples");
    public final long steps = fields.integer("steps");
    public final double norm = fields.real("norm");

    UpdateInfo(Fields fields) {
      super(fields);
    }
  }

  private final Model model;

  Federated(Model model) {
    this.model = model;
  }

  public void beginRound() {
    synchronized (model) {
      model.check(Native.beginRound(model.open()));
    }
  }

  public byte[] takeUpdate(Kind kind) {
    return takeUpdate(kind, null, 0);
  }

  /** A delta is in the dtype, or given null in fp32. It counts for `samples`, or given 0 for those of the round. */
  public byte[] takeUpdate(Kind kind, String dtype, long samples) {
    synchronized (model) {
      Fields result = new Fields();
      ByteBuffer name = Native.text(dtype);
      model.check(Native.takeUpdate(model.open(), kind.ordinal(), name, samples, null, 0, result));
      ByteBuffer data = Memory.allocate(result.integer("bytes"));
      model.check(Native.takeUpdate(model.open(), kind.ordinal(), name, samples, data, data.capacity(), result));
      return Memory.bytes(data, result.integer("bytes"));
    }
  }

  /** Applies one update, or the weighted average of several deltas. If one is refused, nothing changes. */
  public void applyUpdates(Kind kind, Source... updates) {
    synchronized (model) {
      try (Loan loan = new Loan()) {
        Source.Opened files = new Source.Opened(model, loan, updates);
        model.check(Native.applyUpdates(model.open(), kind.ordinal(), files.contents, files.places));
      }
    }
  }

  /** Fails as applying the update would. */
  public UpdateInfo checkUpdate(Kind kind, Source update) {
    synchronized (model) {
      try (Loan loan = new Loan()) {
        Source.Opened file = new Source.Opened(model, loan, update);
        Fields result = new Fields();
        model.check(Native.checkUpdate(model.open(), kind.ordinal(), file.contents, file.places, result));
        return new UpdateInfo(result);
      }
    }
  }
}
