import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import nntc.FixedPoint;
import nntc.NntcException.Status;
import nntc.Tensor;
import nntc.Tensor.Layout;
import nntc.TensorPool;

/** Tensors and their arithmetic, against values that are worked out by hand. */
final class TensorTest extends Checks {
  static Tensor counting() {
    return Tensor.of(new float[] {1, 2, 3, 4, 5, 6}, 2, 3);
  }

  static void testViewsShareMemoryAndOutliveTheirSource() {
    ByteBuffer memory = ByteBuffer.allocateDirect(24).order(ByteOrder.nativeOrder());
    Tensor whole = Tensor.wrap("fp32", Layout.ROW_MAJOR, memory, 2, 3);
    try (Tensor source = counting(); Tensor turned = whole.copy(source).transpose(1, 0);
         Tensor column = whole.slice(1, 2, 3); Tensor flat = whole.reshape(6); Tensor run = whole.view(3, 2)) {
      whole.close();
      whole.close();
      fails(IllegalStateException.class, "closed", () -> whole.fill(0));
      equal(whole.toString(), "the tensor is closed");
      column.fill(9).set(8, 1, 0);
      near(turned.toFloats(), 1, 4, 2, 5, 9, 8);
      equal(run.toLongs(), longs(4, 5));
      expect(flat.get(5) == 8 && memory.getFloat(20) == 8 && run.toString().contains("fp32"));
      equal(turned.describe().strides, longs(1, 3));
      fails(IllegalArgumentException.class, "2 axes, not 1", () -> turned.get(0));
      fails(IllegalArgumentException.class, "2 axes, not 1", () -> turned.transpose(0));
      fails(Status.BAD_CALL, "", () -> turned.get(3, 0));
    }
    fails(Status.BAD_CALL, "", () -> Tensor.wrap("fp32", Layout.ROW_MAJOR, memory, 7));
    fails(IllegalArgumentException.class, "read-only",
        () -> Tensor.wrap("fp32", Layout.ROW_MAJOR, memory.asReadOnlyBuffer(), 6));
    fails(IllegalArgumentException.class, "6 axes", () -> Tensor.create("fp32", 1, 1, 1, 1, 1, 1, 1));
    fails(IllegalArgumentException.class, "2 values", () -> Tensor.of(new float[2], 3));
    try (Tensor large = Tensor.of(new long[] {(1L << 53) + 1}, 1)) {
      equal(large.toLongs(), longs((1L << 53) + 1));
    }
  }

  static void testArithmetic() {
    try (Tensor x = counting(); Tensor turned = x.transpose(1, 0); Tensor square = Tensor.create("fp32", 2, 2);
         Tensor means = Tensor.create("fp16", 2, 1); Tensor result = Tensor.create("fp32", 2, 3)) {
      near(square.matmul(x, turned).toFloats(), 14, 32, 32, 77);
      near(means.reduce(Tensor.Reducer.MEAN, x).toFloats(), 2, 5);
      near(result.combine(x, Tensor.Operator.SUBTRACT, means).toFloats(), -1, 0, 1, -1, 0, 1);
      equal(x.argmax(0), longs(1, 1, 1));
      equal(x.compare(result), 5.0);
      for (float value : result.fillUniform(7, 8, 1).toFloats()) expect(value >= 7 && value < 8);
      for (float value : result.fillNormal(50, 0.5f, 1).toFloats()) expect(value != 50 && Math.abs(value - 50) < 3);
    }
  }

  static void testQuantizing() {
    try (Tensor x = counting(); Tensor codes = Tensor.create("uint8:tensor", 2, 3);
         Tensor back = Tensor.create("fp32", 2, 3)) {
      equal(codes.quantize(x, new float[] {0.5f}, new int[] {10}).toBytes(), new byte[] {12, 14, 16, 18, 20, 22});
      near(back.dequantize(codes.setScales(new float[] {1}, new int[] {12})).toFloats(), 0, 2, 4, 6, 8, 10);
      equal(codes.describe().zeroPoints, new int[] {12});
      near(codes.quantize(x).describe().scales, 6.0 / 255);
      fails(IllegalArgumentException.class, "1 scales, but 0", () -> codes.setScales(new float[1], new int[0]));
    }
  }

  static void testAPoolReusesMemory() {
    try (TensorPool pool = new TensorPool(); Tensor early = pool.request("fp32", Layout.ROW_MAJOR, 0, 1, 64);
         Tensor late = pool.request("fp32", Layout.ROW_MAJOR, 2, 3, 64)) {
      equal(pool.plan(), 256L);
      fails(IllegalStateException.class, "not allocated", early::toBytes);
      pool.allocate();
      early.fill(3);
      equal(late.get(63), 3f);
    }
  }

  static void testFixedPoint() {
    FixedPoint.Multiplier multiplier = FixedPoint.multiplierFromReal(0.75, false);
    expect(multiplier.mantissa == 3 << 29 && multiplier.exponent == 0 && multiplier.apply(10) == 8);
    expect(FixedPoint.multiplierFromReal(1e-7, true).mantissa == 0
        && FixedPoint.multiplierFromReal(1e-7, false).mantissa > 0);
    FixedPoint.CodeRange range = FixedPoint.activationCodeRange(0.5f, -3, 0, 6, -128, 127);
    expect(range.min == -3 && range.max == 9);
    FixedPoint.Affine affine = FixedPoint.affineFromRange(-10, 245, 0, 255, false);
    expect(affine.scale == 1 && affine.zeroPoint == 10 && affine.min == -10 && affine.max == 245);
  }
}
