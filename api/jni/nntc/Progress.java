package nntc;

/** Where training stands after a step. */
public final class Progress {
  /** It may evaluate, predict, save, cancel and set keys. What it throws stops training, and comes out of that call. */
  public interface Listener {
    /** Returns false to stop training. */
    boolean onStep(Progress progress);
  }

  /** From 1. */
  public final long epoch;
  public final long epochs;
  /** Steps done in this epoch; it equals epochSteps when the epoch is over. */
  public final long epochStep;
  public final long epochSteps;
  /** Steps done in all. */
  public final long steps;
  /** Samples seen in this epoch. */
  public final long samples;
  /** Their mean loss. */
  public final double loss;
  /** After an epoch's last step, given a validation set; else null. */
  public final Metrics validation;
  /** For a language model, this step's tokens; else 0. */
  public final long stepTokens;

  Progress(long model, Fields fields) {
    epoch = fields.integer("epoch");
    epochs = fields.integer("epochs");
    epochStep = fields.integer("epoch_step");
    epochSteps = fields.integer("epoch_steps");
    steps = fields.integer("steps");
    samples = fields.integer("samples");
    loss = fields.real("loss");
    validation = Metrics.at(model, Metrics.Evaluation.LAST_VALIDATION, fields.address("validation"));
    stepTokens = fields.integer("step_tokens");
  }
}
