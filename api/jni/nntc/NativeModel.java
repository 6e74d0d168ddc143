package nntc;

import java.nio.Buffer;
import java.util.Collections;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/** A model's life in the library: its handle, what it has borrowed, its callbacks, and which calls it takes when. */
abstract class NativeModel {
  /** For each model whose lock a thread holds in withBoth, the one whose lock that thread is waiting for. */
  private static final Map<NativeModel, NativeModel> AWAITED = new IdentityHashMap<>();

  final Relay relay = new Relay();
  final Context context = new Context();
  /** What the library holds until the model is closed. */
  final Loan lifelongLoan = new Loan();
  /** The application's memory that weights may lie in. */
  final Set<Buffer> weightMemory = Collections.newSetFromMap(new IdentityHashMap<>());
  long handle;
  /** What the library holds until it is replaced, by its purpose. */
  private final Map<String, Loan> loans = new HashMap<>();
  /** Keeps cancel and close apart. The handle changes only under both this and the model's own lock. */
  private final Object lifetime = new Object();
  /** A training that starts after close has cancelled the last would keep it waiting. */
  private volatile boolean isClosing;
  /** Other threads may be reading the context, so it takes no more types. */
  private boolean isContextLent;

  NativeModel(Consumer<String> log) {
    try {
      if (log != null)
        check(Native.setLog(
            context.address, listen(lifelongLoan, Callback.Role.LOG, f -> log.accept(f.text("message")))));
      Fields made = new Fields();
      check(Native.create(context.address, made));
      handle = made.address("made");
    } finally {
      if (handle == 0)
        destroy();
    }
  }

  /**
   * Makes a call that has its turn at both models. No fixed order of locks would do, since a listener comes with its
   * model's. So a thread never waits for one that is waiting for it: that one cannot stir before this call is over, and
   * its turn serves for the call.
   */
  static void withBoth(NativeModel a, NativeModel b, Runnable call) {
    NativeModel first = Thread.holdsLock(b) ? b : a, second = first == a ? b : a;
    synchronized (first) {
      if (!startWaiting(first, second)) {
        call.run();
        return;
      }
      synchronized (second) {
        synchronized (AWAITED) {
          AWAITED.remove(first);
        }
        call.run();
      }
    }
  }

  /** Returns false if the holder of the wanted model waits for the held one, directly or through others. */
  private static boolean startWaiting(NativeModel held, NativeModel wanted) {
    synchronized (AWAITED) {
      for (NativeModel model = wanted; model != null; model = AWAITED.get(model)) {
        if (model == held)
          return false;
      }
      AWAITED.put(held, wanted);
      return true;
    }
  }

  void cancelTraining() {
    synchronized (lifetime) {
      if (handle != 0)
        Native.cancelModel(handle);
    }
  }

  void destroy() {
    if (Codec.isRunningOnThisThread() || (Thread.holdsLock(this) && relay.role != null)) {
      throw new IllegalStateException("a callback may not close the model");
    }
    isClosing = true;
    cancelTraining();
    synchronized (this) {
      synchronized (lifetime) {
        if (handle != 0) {
          Native.destroy(handle);
          Native.setLog(context.address, 0); // Tensors may keep the context for longer.
        }
        handle = 0;
      }
      context.handle.close();
      loans.values().forEach(Loan::close);
      lifelongLoan.close();
      weightMemory.clear();
    }
  }

  // The methods below are called with the model's lock.

  static NntcException notCompiled() {
    return new NntcException(NntcException.Status.BAD_CALL.ordinal(), "the model is not compiled");
  }

  boolean isClosing() {
    return isClosing;
  }

  long open() {
    if (isClosing && relay.role == null)
      throw new IllegalStateException("the model is closed");
    if (relay.role == Callback.Role.LOG)
      throw new IllegalStateException("the log may not call the model");
    context.check();
    return handle;
  }

  long context() {
    open();
    return context.address;
  }

  Context lendContext() {
    open();
    isContextLent = true;
    return context;
  }

  /** Gives the context for adding a type to it. */
  Context contextToExtend() {
    if (Native.plan(openOutsideCallbacks(), null))
      throw new IllegalStateException("the model is already compiled");
    if (isContextLent)
      throw new IllegalStateException("the model's dtypes are already in use");
    return context;
  }

  long openCompiled() {
    if (!Native.plan(open(), null))
      throw notCompiled();
    return handle;
  }

  long openOutsideCallbacks() {
    long model = open();
    if (relay.role != null)
      throw new IllegalStateException("a callback may not make this call");
    return model;
  }

  void keepUntilClosed(Buffer memory) {
    weightMemory.add(memory);
  }

  /** Ends a call that has given the library the loan in place of the last one for that purpose, if it succeeded. */
  void lend(String purpose, Loan loan, int status) {
    Loan earlier = status == 0 ? loans.put(purpose, loan.extend()) : null;
    if (earlier != null)
      earlier.close();
    check(status);
  }

  long listen(Loan loan, Callback.Role role, Consumer<Fields> listener) {
    return loan.use(relay, role, arguments -> {
      listener.accept(arguments);
      return 1;
    });
  }

  long listenToRows(Loan loan, Consumer<Info.Prediction> listener) {
    return listener == null ? 0
                            : listen(loan, Callback.Role.LISTENER, row -> listener.accept(new Info.Prediction(row)));
  }

  /** The library ignores a cancel that comes just before a call, so one from close is repeated here. */
  long follow(Loan loan, Progress.Listener listener) {
    return loan.use(relay, Callback.Role.LISTENER, step -> {
      if (isClosing)
        Native.cancelModel(handle);
      return listener == null || listener.onStep(new Progress(handle, step)) ? 1 : 0;
    });
  }

  void check(int status) {
    try {
      relay.<RuntimeException>check(status);
    } finally {
      context.check(); // A dtype's failure is the cause of any other.
    }
  }
}
