package nntc;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.LongBinaryOperator;
import java.util.function.LongToIntFunction;

/**
 * A tensor of any dtype, as tensor.h and tensor_math.h have it. A method that computes writes its result into this
 * tensor, and returns it. Only close frees a tensor; its views, and a model that has it as samples, go on working.
 * While one thread changes a tensor, no other may use it or its views.
 */
public final class Tensor implements AutoCloseable {
  public enum Layout { ROW_MAJOR, CHANNELS_LAST }

  public enum Operator { ADD, SUBTRACT, MULTIPLY, DIVIDE }

  public enum Reducer { SUM, MEAN, MIN, MAX }

  /** The strides and the offset count elements. The rest describes the memory, which views share. */
  public static final class Details extends Info {
    public final long[] shape = fields.integers("shape");
    public final long[] strides = fields.integers("strides");
    public final long offset = fields.integer("offset");
    public final String dtype = fields.text("dtype");
    public final Layout layout = fields.choice("layout", Layout.values());
    public final long bytes = fields.integer("bytes");
    public final long padding = fields.integer("padding");
    public final long scaleCount = fields.integer("scale_count");
    /** Null until they are set or computed. */
    public final float[] scales =
        fields.address("scales") == 0 ? null : Memory.floats(fields.address("scales"), scaleCount);
    public final int[] zeroPoints =
        fields.address("zero_points") == 0 ? null : Memory.ints(fields.address("zero_points"), scaleCount);

    Details(Fields fields) {
      super(fields);
    }
  }

  private interface Viewer {
    int view(long source, Fields result);
  }

  final Handle handle;
  /** The contexts of the models that may have allocated it. They last as long as it does. */
  final Set<Context> contexts;
  /** The application's memory, or null. */
  private final Buffer memory;
  /** It is -1 until an index needs it. */
  private volatile int rank = -1;

  Tensor(Fields made, Set<Context> contexts, Buffer memory) {
    Loan loan = new Loan();
    loan.keep(memory);
    this.contexts = contexts;
    this.memory = memory;
    handle = Context.handleWithin(contexts, "tensor", made, address -> {
      Native.destroyTensor(address);
      loan.close();
    });
  }

  /** Zeros in row-major order. The dtype is a name such as "fp32", "int64" or "qint8". */
  public static Tensor create(String dtype, long... shape) {
    return create(dtype, Layout.ROW_MAJOR, shape);
  }

  public static Tensor create(String dtype, Layout layout, long... shape) {
    return make(null, dtype, layout, null, shape);
  }

  /** The same with the dtypes that were added to the model. The tensor may outlast the model. */
  public static Tensor create(Model model, String dtype, Layout layout, long... shape) {
    return make(model, dtype, layout, null, shape);
  }

  /** Uses a direct buffer's bytes, from its position and in native order, with no copy. */
  public static Tensor wrap(String dtype, Layout layout, ByteBuffer memory, long... shape) {
    return wrap(null, dtype, layout, memory, shape);
  }

  public static Tensor wrap(Model model, String dtype, Layout layout, ByteBuffer memory, long... shape) {
    return make(model, dtype, layout, Memory.slice(memory, true), shape);
  }

  /** An fp32 copy of the values, which are in row-major order. */
  public static Tensor of(float[] values, long... shape) {
    return filled("fp32", values.length, shape, bytes -> bytes.asFloatBuffer().put(values));
  }

  /** An int32 copy, as for class indices or tokens. */
  public static Tensor of(int[] values, long... shape) {
    return filled("int32", values.length, shape, bytes -> bytes.asIntBuffer().put(values));
  }

  /** An int64 copy. */
  public static Tensor of(long[] values, long... shape) {
    return filled("int64", values.length, shape, bytes -> bytes.asLongBuffer().put(values));
  }

  private static Tensor make(Model model, String dtype, Layout layout, ByteBuffer memory, long[] shape) {
    try (Loan loan = new Loan()) {
      Set<Context> contexts = loan.useDtypesOf(model);
      Fields made = new Fields();
      int bytes = memory == null ? 0 : memory.capacity();
      Native.check(Native.createTensor(
          Context.addressOf(contexts), Native.text(dtype), Memory.shape(shape), layout.ordinal(), memory, bytes, made));
      return new Tensor(made, contexts, memory);
    }
  }

  private static Tensor filled(String dtype, int count, long[] shape, Consumer<ByteBuffer> fill) {
    if (Memory.elements(shape) != count) {
      throw new IllegalArgumentException("there are " + count + " values, but the shape has " + Memory.elements(shape));
    }
    Tensor tensor = create(dtype, shape);
    fill.accept(tensor.data());
    return tensor;
  }

  /** The library rewrites one struct for each tensor, so threads take turns. */
  public synchronized Details describe() {
    try (Loan loan = new Loan()) {
      Fields result = new Fields();
      Native.describeTensor(loan.use(this), result);
      return new Details(result);
    }
  }

  public long[] shape() {
    return describe().shape;
  }

  /** The real values, in row-major order. */
  public float[] toFloats() {
    float[] values = new float[Math.toIntExact(Memory.elements(shape()))];
    if (values.length > 0)
      readAs("fp32", bytes -> bytes.asFloatBuffer().get(values));
    return values;
  }

  /** It fails unless all values are whole numbers. */
  public long[] toLongs() {
    long[] values = new long[Math.toIntExact(Memory.elements(shape()))];
    if (values.length > 0)
      readAs("int64", bytes -> bytes.asLongBuffer().get(values));
    return values;
  }

  private void readAs(String dtype, Consumer<ByteBuffer> read) {
    try (Tensor converted = create(dtype, shape())) {
      read.accept(converted.convert(this).data());
    }
  }

  /** A copy of all the memory that it shares with its views, such as a quantized tensor's codes. */
  public byte[] toBytes() {
    try (Loan loan = new Loan()) {
      loan.use(this);
      ByteBuffer data = data();
      return Memory.bytes(data, data.capacity());
    }
  }

  /** It is valid while the tensor is. */
  private ByteBuffer data() {
    Details details = describe();
    long address = details.fields.address("data");
    if (address == 0 && details.bytes > 0)
      throw new IllegalStateException("the tensor's pool is not allocated");
    return Memory.at(address, details.bytes);
  }

  /** A view of a run of elements. */
  public Tensor view(long first, long... shape) {
    return share((source, made) -> Native.view(source, first, Memory.shape(shape), made));
  }

  public Tensor reshape(long... shape) {
    return share((source, made) -> Native.reshape(source, Memory.shape(shape), made));
  }

  public Tensor slice(int axis, long begin, long end) {
    return share((source, made) -> Native.slice(source, axis, begin, end, made));
  }

  /** Axis i of the view is axis axes[i] of this tensor. */
  public Tensor transpose(int... axes) {
    requireRank(axes.length);
    return share((source, made) -> Native.transpose(source, Memory.of(axes), made));
  }

  private Tensor share(Viewer viewer) {
    try (Loan loan = new Loan()) {
      Fields made = new Fields();
      Native.check(viewer.view(loan.use(this), made));
      return new Tensor(made, contexts, memory);
    }
  }

  public float get(long... index) {
    requireRank(index.length);
    Fields result = new Fields();
    apply(tensor -> Native.getElement(tensor, index, result));
    return (float) result.real("value");
  }

  public Tensor set(float value, long... index) {
    requireRank(index.length);
    return apply(tensor -> Native.setElement(tensor, index, value));
  }

  private void requireRank(int given) {
    if (rank < 0)
      rank = shape().length;
    if (given != rank)
      throw new IllegalArgumentException("the tensor has " + rank + " axes, not " + given);
  }

  public Tensor fill(float value) {
    return apply(tensor -> Native.fill(tensor, value));
  }

  public Tensor fillUniform(float low, float high, long seed) {
    return apply(tensor -> Native.fillUniform(tensor, low, high, seed));
  }

  public Tensor fillNormal(float mean, float deviation, long seed) {
    return apply(tensor -> Native.fillNormal(tensor, mean, deviation, seed));
  }

  /** Copies exactly, scales included. The dtypes must agree. */
  public Tensor copy(Tensor source) {
    return apply(source, Native::copy);
  }

  /** Converts by value, between any dtypes and layouts. */
  public Tensor convert(Tensor source) {
    return apply(source, Native::convert);
  }

  /** The largest absolute difference of their values. */
  public double compare(Tensor other) {
    Fields result = new Fields();
    apply(other, (a, b) -> Native.compare(a, b, result));
    return result.real("difference");
  }

  /** The zero points may be null, except for the unsigned dtypes. */
  public Tensor setScales(float[] scales, int[] zeroPoints) {
    requireOneEach(scales, zeroPoints);
    return apply(tensor -> Native.setScales(tensor, Memory.of(scales), Memory.of(zeroPoints), scales.length));
  }

  /** Quantizes with scales that are computed from the source. */
  public Tensor quantize(Tensor source) {
    return apply(source, Native::quantizeTensor);
  }

  public Tensor quantize(Tensor source, float[] scales, int[] zeroPoints) {
    requireOneEach(scales, zeroPoints);
    return apply(source, (a, b) -> Native.quantizeWith(a, b, Memory.of(scales), Memory.of(zeroPoints), scales.length));
  }

  private static void requireOneEach(float[] scales, int[] zeroPoints) {
    if (zeroPoints != null && zeroPoints.length != scales.length) {
      throw new IllegalArgumentException(
          "there are " + scales.length + " scales, but " + zeroPoints.length + " zero points");
    }
  }

  public Tensor dequantize(Tensor source) {
    return apply(source, Native::dequantize);
  }

  /** The operands are broadcast to this tensor's shape, as in NumPy. */
  public Tensor combine(Tensor a, Operator operator, Tensor b) {
    try (Loan loan = new Loan()) {
      return apply(result -> Native.combine(result, loan.use(a), operator.ordinal(), loan.use(b)));
    }
  }

  /** Reduces over the axes where this tensor has size 1, or over all if it has none. */
  public Tensor reduce(Reducer reducer, Tensor source) {
    return apply(source, (result, x) -> Native.reduce(result, reducer.ordinal(), x));
  }

  public Tensor matmul(Tensor a, Tensor b) {
    try (Loan loan = new Loan()) {
      return apply(result -> Native.matmul(result, loan.use(a), loan.use(b)));
    }
  }

  /** The first maximum along an axis, in row-major order of the other axes. */
  public long[] argmax(int axis) {
    long[] others = shape();
    if (axis >= 0 && axis < others.length)
      others[axis] = 1;
    long[] indices = new long[Math.toIntExact(Memory.elements(others))];
    ByteBuffer found = Memory.allocate((long) indices.length * Long.BYTES);
    apply(tensor -> Native.argmax(tensor, axis, found, indices.length));
    found.asLongBuffer().get(indices);
    return indices;
  }

  private Tensor apply(LongToIntFunction call) {
    try (Loan loan = new Loan()) {
      Native.check(call.applyAsInt(loan.use(this)));
      return this;
    }
  }

  private Tensor apply(Tensor source, LongBinaryOperator call) {
    try (Loan loan = new Loan()) {
      return apply(target -> (int) call.applyAsLong(target, loan.use(source)));
    }
  }

  /** The dtype, the shape and the values, without the middle of long axes. */
  @Override
  public String toString() {
    Fields result = new Fields();
    try {
      apply(tensor -> Native.print(tensor, result));
    } catch (IllegalStateException | NntcException e) {
      return e.getMessage();
    }
    return result.text("text");
  }

  /** Closing again does nothing. */
  @Override
  public void close() {
    handle.close();
  }
}
