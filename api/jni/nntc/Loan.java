package nntc;

import java.io.FileDescriptor;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;

/** What the library has borrowed, for one call or until it is replaced. It stays valid until this is closed. */
final class Loan implements AutoCloseable {
  private final List<Object> kept = new ArrayList<>();
  private final List<Runnable> returns = new ArrayList<>();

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
    return use(tensor.handle);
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
  }
}
