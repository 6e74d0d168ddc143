package nntc;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** How a model did on a dataset. */
public final class Metrics {
  /** In nntc_evaluation's order. */
  enum Evaluation { LAST_EVALUATION, LAST_VALIDATION, FIRST_VALIDATION, BEST_VALIDATION }

  public final long samples;
  /** The mean over the samples. */
  public final double loss;
  /** From 0 to 1, or NaN for a model that is no classifier. */
  public final double accuracy;
  /** All that was measured, by the names of [Model] metrics, such as "f1" or "rmse". */
  public final Map<String, Double> values;

  private final Map<String, Boolean> directions = new LinkedHashMap<>();

  Metrics(long model, Evaluation evaluation, Fields fields) {
    samples = fields.integer("samples");
    loss = fields.real("loss");
    accuracy = fields.flag("has_accuracy") ? fields.real("accuracy") : Double.NaN;
    Map<String, Double> measured = new LinkedHashMap<>();
    List<Fields> all = Fields.list((i, result) -> Native.metric(model, evaluation.ordinal(), i, result), each -> each);
    for (Fields metric : all) {
      measured.put(metric.text("name"), metric.real("value"));
      directions.put(metric.text("name"), metric.flag("is_higher_better"));
    }
    values = Collections.unmodifiableMap(measured);
  }

  /** Reads an nntc_metrics. It gives null if there is none, or nothing has been measured. */
  static Metrics at(long model, Evaluation evaluation, long address) {
    if (address == 0)
      return null;
    Fields fields = new Fields();
    Native.metricsAt(address, fields);
    return fields.integer("samples") == 0 ? null : new Metrics(model, evaluation, fields);
  }

  /** Takes a name from `values`. */
  public boolean isHigherBetter(String name) {
    if (!values.containsKey(name))
      throw new IllegalArgumentException("'" + name + "' was not measured");
    return directions.get(name);
  }

  @Override
  public String toString() {
    return values.toString();
  }
}
