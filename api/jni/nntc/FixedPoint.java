package nntc;

/** The arithmetic of integer inference, as fixed_point.h has it. */
public final class FixedPoint {
  /** It stands for mantissa * 2^(exponent - 31). */
  public static final class Multiplier extends Info {
    public final int mantissa = (int) fields.integer("mantissa");
    public final int exponent = (int) fields.integer("exponent");

    Multiplier(Fields fields) {
      super(fields);
    }

    /** The exact product, rounded once with ties upward. It saturates. */
    public int apply(long x) {
      return Native.applyMultiplier(mantissa, exponent, x);
    }
  }

  public static final class CodeRange extends Info {
    public final int min = (int) fields.integer("min");
    public final int max = (int) fields.integer("max");

    CodeRange(Fields fields) {
      super(fields);
    }
  }

  public static final class Affine extends Info {
    public final float scale = (float) fields.real("scale");
    public final int zeroPoint = (int) fields.integer("zero_point");
    public final float min = (float) fields.real("min");
    public final float max = (float) fields.real("max");

    Affine(Fields fields) {
      super(fields);
    }
  }

  private FixedPoint() {}

  /** If it flushes, anything below 1e-6 gives 0, as in TensorFlow Lite's converter. */
  public static Multiplier multiplierFromReal(double real, boolean flushes) {
    Fields result = new Fields();
    Native.multiplierFromReal(real, flushes, result);
    return new Multiplier(result);
  }

  /** The codes within a type's limits that a clamp to the real bounds leaves. */
  public static CodeRange activationCodeRange(
      float scale, int zeroPoint, float realMin, float realMax, int minCode, int maxCode) {
    Fields result = new Fields();
    Native.check(Native.activationCodeRange(scale, zeroPoint, realMin, realMax, minCode, maxCode, result));
    return new CodeRange(result);
  }

  public static Affine affineFromRange(float min, float max, int minCode, int maxCode, boolean symmetric) {
    Fields result = new Fields();
    Native.check(Native.affineFromRange(min, max, minCode, maxCode, symmetric, result));
    return new Affine(result);
  }
}
