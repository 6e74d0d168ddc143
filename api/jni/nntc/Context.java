package nntc;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.LongConsumer;

/** A model's context, with its dtypes and quantizers. It lasts as long as the model, or any tensor that it has made. */
final class Context {
  final Handle handle;
  final long address;
  private final List<Codec> codecs = new ArrayList<>();
  /** C sets it once a function of a dtype or a quantizer has failed, which it can do without an exception. */
  private final ByteBuffer hasFailed = Memory.allocate(Integer.BYTES);
  private final AtomicReference<Throwable> thrown = new AtomicReference<>();

  Context() {
    Fields made = new Fields();
    Native.check(Native.createContext(made));
    address = made.address("made");
    handle = new Handle("model", made, context -> {
      Native.destroyContext(context);
      codecs.forEach(Codec::close);
    });
  }

  /** The address of the only one, or 0 for the library's default. */
  static long addressOf(Set<Context> contexts) {
    return contexts.isEmpty() ? 0 : contexts.iterator().next().address;
  }

  /** Keeps the contexts until the object that this gives a handle for is destroyed. */
  static Handle handleWithin(Set<Context> contexts, String kind, Fields made, LongConsumer destroy) {
    contexts.forEach(context -> context.handle.retain());
    return new Handle(kind, made, address -> {
      destroy.accept(address);
      contexts.forEach(context -> context.handle.release());
    });
  }

  /** These two return the status. */
  int add(Dtype dtype) {
    Codec codec = keep(new Codec(dtype, null, thrown));
    return Native.addDtype(address, codec.state, codec.reference, hasFailed, Native.text(dtype.name),
        dtype.blockElements, dtype.blockBytes, Native.text(dtype.quantizer), dtype.minCode, dtype.maxCode);
  }

  int add(Quantizer quantizer) {
    Codec codec = keep(new Codec(null, quantizer, thrown));
    return Native.addQuantizer(
        address, codec.state, codec.reference, hasFailed, Native.text(quantizer.name), quantizer.scalesPerGroup);
  }

  private Codec keep(Codec codec) {
    codecs.add(codec);
    return codec;
  }

  /** Fails for good once a dtype has, since whatever it was writing then is wrong. */
  void check() {
    if (hasFailed.getInt(0) == 0)
      return;
    Throwable cause = thrown.get();
    NntcException failure = new NntcException(NntcException.Status.BAD_CALL.ordinal(),
        "a dtype or a quantizer has failed, so the model and its tensors can only be closed: "
            + (cause == null ? "Java could not be called" : cause));
    failure.initCause(cause);
    throw failure;
  }
}
