package nntc;

/** Where training stands after a step. */
public final class Progress {
  /** It may evaluate, predict, save and cancel. What it throws stops training, and comes out of that call. */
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

  Progress(long epoch, long epochs, long epochStep, long epochSteps, long steps, long samples, double loss,
      Metrics validation) {
    this.epoch = epoch;
    this.epochs = epochs;
    this.epochStep = epochStep;
    this.epochSteps = epochSteps;
    this.steps = steps;
    this.samples = samples;
    this.loss = loss;
    this.validation = validation;
  }
}
