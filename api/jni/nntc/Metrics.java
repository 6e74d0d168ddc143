package nntc;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** How a model did on a dataset. */
public final class Metrics {
  public final long samples;
  /** The mean over the samples. */
  public final double loss;
  /** From 0 to 1, or NaN for a model that is no classifier. */
  public final double accuracy;

  private final Map<String, Double> measured = new LinkedHashMap<>();
  /** All that was measured, by the names of [Model] metrics, such as "f1" or "rmse". */
  public final Map<String, Double> values = Collections.unmodifiableMap(measured);

  Metrics(long samples, double loss, double accuracy) {
    this.samples = samples;
    this.loss = loss;
    this.accuracy = accuracy;
  }

  void add(byte[] name, double value) {
    measured.put(Native.string(name), value);
  }
}
