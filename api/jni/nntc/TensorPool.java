package nntc;

import java.util.Set;

/** Tensors that share one block of memory, as tensor_pool.h has it. Request them all, and then allocate. */
public final class TensorPool implements AutoCloseable {
  private final Handle handle;
  private final Set<Context> contexts;

  public TensorPool() {
    this(null);
  }

  /** Its tensors may have the dtypes that were added to the model. */
  public TensorPool(Model model) {
    try (Loan loan = new Loan()) {
      contexts = loan.useDtypesOf(model);
      Fields made = new Fields();
      Native.check(Native.createPool(Context.addressOf(contexts), made));
      handle = Context.handleWithin(contexts, "pool", made, Native::destroyPool);
    }
  }

  /** The tensor is alive from the step `first` through the step `last`. The caller closes it. */
  public synchronized Tensor request(String dtype, Tensor.Layout layout, int first, int last, long... shape) {
    try (Loan loan = new Loan()) {
      Fields made = new Fields();
      Native.check(Native.request(
          loan.use(handle), Native.text(dtype), Memory.shape(shape), layout.ordinal(), first, last, made));
      return new Tensor(made, contexts, null);
    }
  }

  /** The bytes of the block for the requests so far. */
  public synchronized long plan() {
    try (Loan loan = new Loan()) {
      Fields result = new Fields();
      Native.check(Native.planPool(loan.use(handle), result));
      return result.integer("bytes");
    }
  }

  public synchronized void allocate() {
    try (Loan loan = new Loan()) {
      Native.check(Native.allocatePool(loan.use(handle)));
    }
  }

  /** The block lasts until its tensors are closed too. */
  @Override
  public void close() {
    handle.close();
  }
}
