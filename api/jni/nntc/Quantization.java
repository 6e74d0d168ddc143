package nntc;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.Map;

/** How the integer model that Model.quantize has saved compares with the float one. See integer.h. */
public final class Quantization extends Info {
  public enum Calibration { ROBUST, PERCENTILE, LEAST_ERROR, MIN_MAX }

  public static final int FORCE = 1, UNIFORM = 2;

  /** Without inputs of any kind, the samples are drawn from the training set. */
  public static final class Options {
    /** It is "qint8", "uint8" or "qint16". Null quantizes only the weights. */
    public String activations = "qint8";
    public String weightDtype;
    public Calibration calibration = Calibration.ROBUST;
    public int flags;
    /** Only without activations: Model.SAVE_MERGE_LORA and Model.SAVE_TRAINED_ONLY. */
    public int saveFlags;
    /** Files of float weights, in place of the model's own. */
    public String[] sources = {};
    /** How many samples `inputs` has, or how many to draw; 0 for the default. */
    public long samples;
    public FloatBuffer[] inputs;
    public String[] inputPaths;
    public Map<String, Tensor> inputTensors;
  }

  /** A tensor that was kept in 16 bits or in floats. */
  public static final class WideTensor extends Info {
    public final String name = fields.text("name");
    public final String layer = fields.text("layer");
    public final String dtype = fields.text("dtype");

    WideTensor(Fields fields) {
      super(fields);
    }
  }

  public static final class QuantizedLayer extends Info {
    public final String name = fields.text("name");
    public final double signalToNoise = fields.real("signal_to_noise");
    public final boolean isFloatIsland = fields.flag("is_float_island");

    QuantizedLayer(Fields fields) {
      super(fields);
    }
  }

  public final long samples = fields.integer("samples");
  public final long outliers = fields.integer("outliers");
  public final double outputError = fields.real("output_error");
  /** NaN for a model that is no classifier. */
  public final double top1Agreement = fields.flag("has_top1_agreement") ? fields.real("top1_agreement") : Double.NaN;
  public final List<WideTensor> wideTensors;
  public final List<QuantizedLayer> layers;

  private Quantization(long model, Fields fields) {
    super(fields);
    wideTensors = Fields.list((i, result) -> Native.wideTensor(model, i, result), WideTensor::new);
    layers = Fields.list((i, result) -> Native.quantizedLayer(model, i, result), QuantizedLayer::new);
  }

  /** Returns the status. */
  static int run(long model, Options options, String path) {
    long samples = options.samples;
    FloatBuffer[] inputs = {};
    ByteBuffer[] paths = {};
    Tensor[] tensors = {};
    if (options.inputs != null)
      inputs = Ports.INPUTS.slices(model, samples, options.inputs);
    if (options.inputPaths != null)
      paths = Ports.INPUTS.paths(model, options.inputPaths);
    if (options.inputTensors != null)
      tensors = Ports.INPUTS.inOrder(model, options.inputTensors, tensors);
    try (Loan loan = new Loan()) {
      return Native.quantize(model, Native.text(path), Native.text(options.activations),
          Native.text(options.weightDtype), options.calibration.ordinal(), options.flags, options.saveFlags, samples,
          Native.texts(options.sources), inputs, paths, loan.use(tensors));
    }
  }

  /** Null before the first. */
  static Quantization last(long model) {
    Fields result = new Fields();
    return Native.quantization(model, result) ? new Quantization(model, result) : null;
  }
}
