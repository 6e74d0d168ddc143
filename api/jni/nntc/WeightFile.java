package nntc;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A safetensors file, opened for a look at its contents. */
public final class WeightFile implements AutoCloseable {
  public static final class StoredTensor extends Info {
    public final String name = fields.text("name");
    public final String dtype = fields.text("dtype");
    public final long[] shape = fields.integers("shape");
    public final long bytes = fields.integer("bytes");

    StoredTensor(Fields fields) {
      super(fields);
    }
  }

  /** It is 0 for a file from elsewhere, whose checksum is null. */
  public final long formatVersion;
  public final String checksum;
  public final long bytes;
  /** Null unless it is an integer model. */
  public final String activations;
  public final List<StoredTensor> tensors;

  private final Handle handle;
  private final Set<Context> contexts;

  public WeightFile(String path) {
    this(null, path);
  }

  /** The file may hold the dtypes that were added to the model. */
  public WeightFile(Model model, String path) {
    Fields made = new Fields();
    try (Loan loan = new Loan()) {
      contexts = loan.useDtypesOf(model);
      Native.check(Native.openWeightFile(Context.addressOf(contexts), Native.text(path), made));
      handle = Context.handleWithin(contexts, "file", made, Native::closeWeightFile);
    }
    formatVersion = made.integer("format_version");
    checksum = made.text("checksum");
    bytes = made.integer("bytes");
    activations = made.text("activations");
    long file = made.address("made"), count = made.integer("tensor_count");
    tensors = Collections.unmodifiableList(
        Fields.list((i, result) -> i < count && Native.storedTensor(file, i, result), StoredTensor::new));
  }

  /** A new tensor of the stored dtype, which the caller closes. */
  public synchronized Tensor read(String name) {
    try (Loan loan = new Loan()) {
      Fields made = new Fields();
      Native.check(Native.readStoredTensor(loan.use(handle), Native.text(name), made));
      return new Tensor(made, contexts, null);
    }
  }

  /** Saves tensors exactly, in their own dtypes. */
  public static void write(String path, Map<String, Tensor> tensors) {
    Map<String, Tensor> fixed = new LinkedHashMap<>(tensors);
    try (Loan loan = new Loan()) {
      Native.check(Native.writeWeightFile(Native.text(path), Native.texts(fixed.keySet().toArray(new String[0])),
          loan.use(fixed.values().toArray(new Tensor[0]))));
    }
  }

  @Override
  public void close() {
    handle.close();
  }
}
