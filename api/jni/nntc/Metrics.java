package nntc;

/** How a model did on a dataset. */
public final class Metrics {
  public final long samples;
  /** The mean over the samples. */
  public final double loss;
  /** From 0 to 1, or NaN for a model that is no classifier. */
  public final double accuracy;

  Metrics(long samples, double loss, double accuracy) {
    this.samples = samples;
    this.loss = loss;
    this.accuracy = accuracy;
  }
}
