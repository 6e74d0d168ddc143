package nntc;

import java.util.List;

/** A copy of a struct that the library hands out. Its header describes the fields: Info.Plan is nntc_plan_info. */
public abstract class Info {
  final Fields fields;

  Info(Fields fields) {
    this.fields = fields;
  }

  @Override
  public String toString() {
    return fields.toString();
  }

  /** What compiling decided. All of the memory is outside the Java heap. */
  public static final class Plan extends Info {
    public final long poolBytes = fields.integer("pool_bytes");
    public final long stateBytes = fields.integer("state_bytes");
    public final long arenaBytes = fields.integer("arena_bytes");
    public final long lowerBoundBytes = fields.integer("lower_bound_bytes");
    public final long noReuseBytes = fields.integer("no_reuse_bytes");
    public final long batchSize = fields.integer("batch_size");
    public final long opCount = fields.integer("op_count");
    public final long threads = fields.integer("threads");
    public final String isa = fields.text("isa");
    public final String gemm = fields.text("gemm");
    /** Null unless the model uses integers. */
    public final String activations = fields.text("activations");
    public final String measures = fields.text("measures");
    public final double extraWork = fields.real("extra_work");
    public final long swapBytes = fields.integer("swap_bytes");
    public final long overheadBytes = fields.integer("overhead_bytes");
    public final long packedBytes = fields.integer("packed_bytes");
    public final long cacheBytes = fields.integer("cache_bytes");

    Plan(Fields fields) {
      super(fields);
    }
  }

  public static final class Layer extends Info {
    public final String name = fields.text("name");
    public final String type = fields.text("type");
    public final long[] output = fields.integers("output");
    public final long parameters = fields.integer("parameters");
    public final long trainableParameters = fields.integer("trainable_parameters");
    public final long stateBytes = fields.integer("state_bytes");
    public final long outputBytes = fields.integer("output_bytes");
    /** Null unless it is a layer of an imported network. */
    public final String backbone = fields.text("backbone");

    Layer(Fields fields) {
      super(fields);
    }
  }

  /** A byte range of the pool, and the ops during which it is in use. */
  public static final class Buffer extends Info {
    public final String name = fields.text("name");
    public final String layer = fields.text("layer");
    public final String role = fields.text("role");
    public final String dtype = fields.text("dtype");
    public final long offset = fields.integer("offset");
    public final long bytes = fields.integer("bytes");
    public final long firstOp = fields.integer("first_op");
    public final long lastOp = fields.integer("last_op");

    Buffer(Fields fields) {
      super(fields);
    }
  }

  /** An input, label or output. Its shape is that of one sample. */
  public static final class Port extends Info {
    public final String name = fields.text("layer");
    public final long[] shape = fields.integers("shape");
    public final long elements = fields.integer("elements");
    public final String dtype = fields.text("dtype");
    public final boolean isImported = fields.flag("is_imported");
    public final boolean isInt64 = fields.flag("is_int64");
    public final boolean isUnbatched = fields.flag("is_unbatched");
    public final long freeAxes = fields.integer("free_axes");

    Port(Fields fields) {
      super(fields);
    }
  }

  /** A weight or a running statistic. */
  public static final class Weight extends Info {
    public final String name = fields.text("name");
    public final long[] shape = fields.integers("shape");
    public final long elements = fields.integer("elements");
    public final boolean isFrozen = fields.flag("is_frozen");
    public final List<String> tiedNames =
        Memory.strings(fields.address("tied_names"), fields.integer("tied_name_count"));
    public final boolean isNonNegative = fields.flag("is_non_negative");

    Weight(Fields fields) {
      super(fields);
    }
  }

  public static final class NntrainerWeight extends Info {
    public final String layer = fields.text("layer");
    public final String name = fields.text("name");
    public final long[] shape = fields.integers("shape");
    public final long elements = fields.integer("elements");
    public final String dtype = fields.text("dtype");
    public final boolean isTrained = fields.flag("is_trained");

    NntrainerWeight(Fields fields) {
      super(fields);
    }
  }

  /** A weight, the class names, a part of the preprocessing or the formulas. */
  public static final class Entry extends Info {
    public enum Type { FLOATS, DOUBLES, STRINGS }

    public enum Storage { OWNED, MAPPED, SWAPPED }

    public final String name = fields.text("name");
    public final Type type = fields.choice("type", Type.values());
    public final Storage storage = fields.choice("storage", Storage.values());
    public final boolean isWeight = fields.flag("is_weight");

    Entry(Fields fields) {
      super(fields);
    }
  }

  /** How far training has come. Metrics that have not been measured are null. */
  public static final class Run extends Info {
    public final long steps = fields.integer("steps");
    public final long epochs = fields.integer("epochs");
    public final double loss = fields.real("loss");
    public final boolean isFinished = fields.flag("is_finished");
    public final Metrics validation, before, best;
    public final long bestEpoch = fields.integer("best_epoch");
    public final long roundSamples = fields.integer("round_samples");

    Run(long model, Fields fields) {
      super(fields);
      validation = Metrics.at(model, Metrics.Evaluation.LAST_VALIDATION, fields.address("validation"));
      before = Metrics.at(model, Metrics.Evaluation.FIRST_VALIDATION, fields.address("before"));
      best = Metrics.at(model, Metrics.Evaluation.BEST_VALIDATION, fields.address("best"));
    }
  }

  /** One row of the model's first output. */
  public static final class Prediction extends Info {
    public final long sample = fields.integer("sample");
    /** That of an image or a sound file, or null. */
    public final String path = fields.text("path");
    public final float[] values = Memory.floats(fields.address("values"), fields.integer("width"));
    public final long best = fields.integer("best");
    /** It is -1 without a label. */
    public final long label = fields.integer("label");

    Prediction(Fields fields) {
      super(fields);
    }
  }

  /** One op that has just run. */
  public static final class Op extends Info {
    public final long index = fields.integer("index");
    public final String name = fields.text("name");
    public final String layer = fields.text("layer");
    public final double seconds = fields.real("seconds");
    public final double flop = fields.real("flop");
    public final double bytes = fields.real("bytes");

    Op(Fields fields) {
      super(fields);
    }
  }

  public static final class SavedTensor extends Info {
    public final String name = fields.text("name");
    public final String dtype = fields.text("dtype");
    public final long[] shape = fields.integers("shape");
    public final long bytes = fields.integer("bytes");
    public final double relativeError = fields.real("relative_error");
    public final double largestError = fields.real("largest_error");

    SavedTensor(Fields fields) {
      super(fields);
    }
  }
}
