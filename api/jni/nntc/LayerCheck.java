package nntc;

import java.util.ArrayList;
import java.util.List;

/** A unit test for any layer type, as layer_check.h has it. Shapes are N:C:H:W, and should be small. */
public final class LayerCheck {
  /** Only a variable's gradient is checked. Indices are whole numbers. */
  public enum InputKind { VARIABLE, CONSTANT, INDICES }

  private final String type, keys;
  private final List<long[]> inputShapes = new ArrayList<>(), outputShapes = new ArrayList<>();
  private final List<float[]> ranges = new ArrayList<>();

  /** The keys are written as "unit=3 | activation=tanh", or null. */
  public LayerCheck(String type, String keys) {
    this.type = type;
    this.keys = keys;
  }

  public LayerCheck input(long... shape) {
    return input(InputKind.VARIABLE, -1, 1, shape);
  }

  /** Its random values are at least `low` and below `high`. */
  public synchronized LayerCheck input(InputKind kind, float low, float high, long... shape) {
    float[] range = {kind.ordinal(), low, high};
    inputShapes.add(Memory.shape(shape));
    ranges.add(range);
    return this;
  }

  public synchronized LayerCheck output(long... shape) {
    outputShapes.add(Memory.shape(shape));
    return this;
  }

  /** Fails with the status CHECK_FAILED at a fault. The model only lends its layer types, and may be empty. */
  public synchronized void run(Model model) {
    float[] all = new float[3 * ranges.size()];
    for (int i = 0; i < all.length; i++) all[i] = ranges.get(i / 3)[i % 3];
    synchronized (model) {
      model.check(Native.checkLayer(model.context(), Native.text(type), Native.text(keys),
          inputShapes.toArray(new long[0][]), all, outputShapes.toArray(new long[0][])));
    }
  }
}
