package nntc;

import java.nio.ByteBuffer;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.ToIntFunction;

/** A layer type of the application's own, as layer.h has it. Model.addLayerType registers it. */
public final class LayerType {
  /** A copy of an op's tensor, which is N:C:H:W and row-major. */
  public static final class Operand {
    public final long[] shape;
    /** Null for an input's gradient that nothing needs. */
    public final float[] data;
    private final long address;

    Operand(long operands, int index) {
      Fields fields = new Fields();
      Native.operandAt(operands, index, fields);
      shape = fields.integers("shape");
      address = fields.address("data");
      data = address == 0 ? null : Memory.floats(address, Memory.elements(shape));
    }

    private static Operand[] all(long operands, long count) {
      Operand[] all = new Operand[(int) count];
      for (int i = 0; i < count; i++) all[i] = new Operand(operands, i);
      return all;
    }

    private void writeBack() {
      if (data != null)
        Memory.write(address, data);
    }
  }

  /** A computation that may be repeated, so it depends on its arguments alone. Its results arrive as zeros. */
  public interface Op {
    void forward(Operand[] inputs, Operand output);

    /** If so, a memory budget may run a few samples at a time. */
    default boolean areSamplesIndependent() {
      return false;
    }
  }

  /** An op that layers before it can be trained through. */
  public interface DifferentiableOp extends Op {
    void backward(Operand[] inputs, Operand outputGradient, Operand[] inputGradients);
  }

  /** Says what a layer computes. Values are numbers that stand for tensors. It serves during one call of `build`. */
  public static final class Builder {
    private final Registration registration;
    private long handle;

    private Builder(Registration registration, long handle) {
      this.registration = registration;
      this.handle = handle;
    }

    /** It is 0 past the last. */
    public synchronized int input(int index) {
      return Native.buildInput(open(), index);
    }

    public synchronized long[] shape(int value) {
      Fields result = new Fields();
      Native.buildShape(open(), value, result);
      return result.integers("shape");
    }

    public synchronized boolean isTraining() {
      return Native.buildIsTraining(open());
    }

    public synchronized String text(String key) {
      return Native.string(Native.buildText(open(), Native.text(key)));
    }

    public synchronized double number(String key) {
      return Native.buildNumber(open(), Native.text(key));
    }

    /** A trained weight of 1 to 3 axes. The initializer is one such as "zeros". */
    public synchronized int weight(String name, String initializer, long... shape) {
      return Native.buildWeight(open(), Native.text(name), Memory.shape(shape), Native.text(initializer));
    }

    /** Applies another layer type. Its keys are written as "unit=8 | activation=relu", or null. */
    public synchronized int layer(String name, String type, String keys, int... inputs) {
      return Native.buildLayer(
          open(), Native.text(name), Native.text(type), Native.text(keys), Memory.of(inputs), inputs.length);
    }

    /** The model keeps the op until it is closed, so give the same object each time where you can. */
    public synchronized int op(Op op, long[] outputShape, int... inputs) {
      return Native.buildOp(open(), registration.callbackOf(op), op instanceof DifferentiableOp,
          op.areSamplesIndependent(), Memory.of(inputs), inputs.length, Memory.shape(outputShape));
    }

    /** Gives the layer its next output: first 1, then 2. */
    public synchronized void output(int value) {
      Native.buildOutput(open(), value);
    }

    /** Fails the compilation with this cause, and returns 0. */
    public synchronized int refuse(String cause) {
      return Native.buildRefuse(open(), Native.text(cause));
    }

    private long open() {
      if (handle == 0)
        throw new IllegalStateException("the builder's call is over");
      return handle;
    }

    private synchronized void close() {
      handle = 0;
    }
  }

  /** The type as one model has it. */
  private final class Registration {
    private final Relay relay;
    private final Loan loan;
    private final Map<Op, Long> callbacks = new IdentityHashMap<>();

    Registration(Relay relay, Loan loan) {
      this.relay = relay;
      this.loan = loan;
    }

    long build(Fields request) {
      Builder builder = new Builder(this, request.address("builder"));
      try {
        return build.applyAsInt(builder);
      } finally {
        builder.close();
      }
    }

    long callbackOf(Op op) {
      return callbacks.computeIfAbsent(op, key -> loan.use(relay, Callback.Role.SERVICE, request -> run(op, request)));
    }
  }

  private final String name;
  private final ToIntFunction<Builder> build;
  private final Map<String, String> keys = new LinkedHashMap<>();
  private int minInputs = 1, maxInputs = 1;

  /** `build` returns the layer's output 0. It is called for each mode and batch size that is compiled. */
  public LayerType(String name, ToIntFunction<Builder> build) {
    this.name = name;
    this.build = build;
  }

  /** Adds a key. A null fallback makes it required. */
  public LayerType key(String name, String fallback) {
    keys.put(name, fallback);
    return this;
  }

  public LayerType inputs(int min, int max) {
    if (min < 1 || max < min)
      throw new IllegalArgumentException("a layer cannot take " + min + " to " + max + " inputs");
    minInputs = min;
    maxInputs = max;
    return this;
  }

  /** Returns the status. The loan lasts as long as the model. */
  int register(long context, Relay relay, Loan loan) {
    Map<String, String> fixed = new LinkedHashMap<>(keys);
    ByteBuffer[] names = loan.keep(Native.texts(fixed.keySet().toArray(new String[0])));
    ByteBuffer[] fallbacks = loan.keep(Native.texts(fixed.values().toArray(new String[0])));
    ByteBuffer table = loan.keep(Memory.allocate((long) names.length * Native.layerKeyBytes()));
    long callback = loan.use(relay, Callback.Role.SERVICE, new Registration(relay, loan)::build);
    return Native.addLayerType(
        context, loan.keep(Native.text(name)), names, fallbacks, table, minInputs, maxInputs, callback);
  }

  private static long run(Op op, Fields request) {
    long count = request.integer("input_count"), gradients = request.address("input_gradients");
    Operand[] inputs = Operand.all(request.address("inputs"), count);
    Operand output = new Operand(request.address("output"), 0);
    Operand[] results = gradients == 0 ? new Operand[] {output} : Operand.all(gradients, count);
    if (gradients == 0) {
      op.forward(inputs, output);
    } else {
      ((DifferentiableOp) op).backward(inputs, output, results.clone());
    }
    for (Operand result : results) result.writeBack();
    return 1;
  }
}
