import java.nio.FloatBuffer;
import nntc.LayerCheck;
import nntc.LayerType;
import nntc.LayerType.Operand;
import nntc.Model;
import nntc.Model.Mode;
import nntc.NntcException.Status;

/** Layer types that are written in Java. */
final class LayerTest extends Checks {
  static final class Square implements LayerType.DifferentiableOp {
    float derivative = 2;
    boolean throwsBackward;

    @Override
    public void forward(Operand[] inputs, Operand output) {
      for (int i = 0; i < output.data.length; i++) output.data[i] = inputs[0].data[i] * inputs[0].data[i];
    }

    @Override
    public void backward(Operand[] inputs, Operand outputGradient, Operand[] inputGradients) {
      if (throwsBackward)
        throw new ArithmeticException("no gradient");
      float[] gradient = inputGradients[0].data;
      for (int i = 0; i < gradient.length; i++) gradient[i] = derivative * inputs[0].data[i] * outputGradient.data[i];
    }
  }

  static LayerType.Builder escaped;

  /** Its output 0 is the square of the input times a weight, and its output 1 that product. */
  static Model withSquare(Square square) {
    Model model = new Model();
    model.addLayerType(new LayerType("square", builder -> {
      escaped = builder;
      int x = builder.input(0);
      long[] shape = builder.shape(x);
      if (shape[3] > builder.number("limit"))
        return builder.refuse("it is too wide");
      int scaled =
          builder.layer("scaled", "multiply", null, x, builder.weight("gain", builder.text("start"), shape[3]));
      builder.output(scaled);
      return builder.op(square, shape, scaled);
    }).key("limit", "8").key("start", "ones").inputs(1, 1));
    System.gc(); // Only the model refers to the keys.
    return model;
  }

  static final String SQUARE = "[Model] loss=mse batch_size=1 [Optimizer] type=sgd learning_rate=0.125 "
      + "[s] type=square input_shape=1 [first] type=flatten input_layers=s";

  static void testALayerTrainsAndItsFailureChangesNoWeight() {
    Square square = new Square();
    try (Model model = describe(withSquare(square), SQUARE)) {
      model.compile(Mode.TRAINING);
      equal(model.trainBatch(1, floats(1), floats(0)), 1.0);
      near(weight(model, "s.gain"), 1 - 0.125 * 4);
      FloatBuffer output = Model.floats(1);
      model.predict(1, floats(6), output);
      equal(output.get(0), 9f);
      square.throwsBackward = true;
      fails(ArithmeticException.class, "no gradient", () -> model.trainBatch(1, floats(1), floats(0)));
      near(weight(model, "s.gain"), 0.5);
      fails(IllegalStateException.class, "over", escaped::isTraining);
      fails(IllegalStateException.class, "compiled", () -> model.addLayerType(new LayerType("late", b -> b.input(0))));
    }
  }

  static void testABuilderKnowsTheModeAndMayRefuse() {
    try (Model wide = describe(withSquare(new Square()), SQUARE.replace("input_shape=1", "input_shape=9"));
         Model timid = described(SQUARE)) {
      fails(Status.BAD_MODEL, "too wide", () -> wide.compile(Mode.TRAINING));
      timid.addLayerType(new LayerType("square", b -> b.isTraining() ? b.input(0) / b.input(1) : b.input(0)));
      fails(ArithmeticException.class, "zero", () -> timid.compile(Mode.TRAINING));
      timid.compile(Mode.INFERENCE);
    }
  }

  static void testTheCheckFindsAWrongGradient() {
    Square square = new Square();
    try (Model model = withSquare(square)) {
      LayerCheck check = new LayerCheck("square", "limit=3").input(2, 1, 1, 3).output(2, 1, 1, 3).output(2, 1, 1, 3);
      check.run(model);
      square.derivative = 1;
      fails(Status.CHECK_FAILED, "gradient", () -> check.run(model));
    }
  }
}
