package nntc;

import java.nio.FloatBuffer;
import java.util.Objects;

/**
 * A quantizer of the application's own, as dtype.h has it. Model.addQuantizer registers it. Its methods are under the
 * same rules as those of a Dtype.
 */
public abstract class Quantizer {
  final String name;
  final int scalesPerGroup;

  protected Quantizer(String name, int scalesPerGroup) {
    this.name = Objects.requireNonNull(name, "name");
    this.scalesPerGroup = scalesPerGroup;
  }

  /** Chooses the scales of one group, given all of its values. */
  protected abstract void fit(FloatBuffer scales, FloatBuffer values);

  /** Turns values into codes in place, for part or all of one group. */
  protected abstract void quantize(FloatBuffer scales, FloatBuffer values);

  /** Turns codes into values in place. */
  protected abstract void dequantize(FloatBuffer scales, FloatBuffer codes);
}
