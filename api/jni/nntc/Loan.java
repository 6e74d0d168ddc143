package nntc;

import java.io.FileDescriptor;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;

/** What the library has borrowed, for one call or until it is replaced. It stays valid until this is closed. */
final class Loan implements AutoCloseable {
  private final List<Object> kept = new ArrayList<>();
  private final List<Runnable> returns = new ArrayList<>();
  private final List<Context> watched = new ArrayList<>();

  /** Keeps the collector from memory that the library reads in place. */
  <T> T keep(T memory) {
    kept.add(memory);
    return memory;
  }

  long use(Handle handle) {
    long address = handle.acquire();
    returns.add(handle::release);
    return address;
  }

  long use(Tensor tensor) {
    long address = use(tensor.handle);
    tensor.contexts.forEach(this::watch);
    return address;
  }

  /** Fails if one of the context's dtypes has failed, now or by the time that this is closed. */
  void watch(Context context) {
    context.check();
    watched.add(context);
  }

  /** Borrows the context of a model, for its dtypes. Given null, the set is empty. */
  Set<Context> useDtypesOf(Model model) {
    if (model == null)
      return Collections.emptySet();
    synchronized (model) {
      use(model.lendContext().handle);
    }
    watch(model.context);
    return Collections.singleton(model.context);
  }

  long[] use(Tensor[] tensors) {
    long[] addresses = new long[tensors.length];
    for (int i = 0; i < tensors.length; i++) addresses[i] = use(tensors[i]);
    return addresses;
  }

  long use(Relay relay, Callback.Role role, Callback.Body body) {
    Callback callback = new Callback(relay, role, body);
    returns.add(callback::close);
    return callback.reference;
  }

  /** Gives the number of a duplicate, which no close on another thread can turn into another file's. */
  int use(FileDescriptor descriptor) {
    int number;
    try {
      number = descriptor.valid() ? Native.duplicate(descriptor) : -1;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    if (number < 0) {
      throw new NntcException(
          NntcException.Status.IO_ERROR.ordinal(), "the descriptor is closed, or too many are open");
    }
    returns.add(() -> Native.closeDescriptor(number));
    return number;
  }

  /** Moves all to a new loan, which outlasts the closing of this one. */
  Loan extend() {
    Loan longer = new Loan();
    longer.kept.addAll(kept);
    longer.returns.addAll(returns);
    returns.clear();
    return longer;
  }

  @Override
  public void close() {
    returns.forEach(Runnable::run);
    returns.clear();
    kept.clear();
    watched.forEach(Context::check);
  }
}
