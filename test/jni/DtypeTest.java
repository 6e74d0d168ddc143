import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import nntc.Dtype;
import nntc.Model;
import nntc.Model.Mode;
import nntc.NntcException;
import nntc.NntcException.Status;
import nntc.Quantizer;
import nntc.Source;
import nntc.Tensor;
import nntc.Tensor.Layout;
import nntc.TensorPool;
import nntc.WeightFile;

/** Dtypes and quantizers that are written in Java. */
class DtypeTest extends Checks {
  private static final int WIDTH = 256, BATCH = 16;
  private static final String NET = "[Model] loss=mse batch_size=16 threads=2 [Optimizer] type=sgd learning_rate=0.1 "
      + "[base] type=fully_connected input_shape=256 unit=256 activation=relu trainable=false weight_dtype=%s "
      + "[head] type=fully_connected unit=1";
  private static final RuntimeException BUG = new ArithmeticException("a bug");

  /** Stores a code in a byte. */
  private static class Bytes extends Dtype {
    final Set<Thread> threads = ConcurrentHashMap.newKeySet();
    volatile Runnable onEncode = () -> {}, onDecode = () -> {};

    Bytes(String quantizer) {
      super("bytes", 2, 2, quantizer, -127, 127);
    }

    @Override
    protected void encode(ByteBuffer bytes, FloatBuffer codes) {
      onEncode.run();
      expect(codes.isReadOnly() && bytes.remaining() == codes.remaining());
      while (codes.hasRemaining()) bytes.put((byte) codes.get());
    }

    @Override
    protected void decode(FloatBuffer codes, ByteBuffer bytes) {
      threads.add(Thread.currentThread());
      onDecode.run();
      while (codes.hasRemaining()) codes.put(bytes.get());
    }
  }

  /** Rounds to whole steps from the group's first value. */
  private static class Steps extends Quantizer {
    Steps() {
      super("steps", 2);
    }

    @Override
    protected void fit(FloatBuffer scales, FloatBuffer values) {
      scales.put(values.get(0)).put(0.5f);
    }

    @Override
    protected void quantize(FloatBuffer scales, FloatBuffer values) {
      for (int i = 0; i < values.limit(); i++)
        values.put(i, Math.round((values.get(i) - scales.get(0)) / scales.get(1)));
    }

    @Override
    protected void dequantize(FloatBuffer scales, FloatBuffer codes) {
      for (int i = 0; i < codes.limit(); i++) codes.put(i, scales.get(0) + codes.get(i) * scales.get(1));
    }
  }

  private static Model over(Bytes dtype, String name) {
    Model model = described(String.format(NET, name));
    model.addDtype(dtype);
    model.compile(Mode.TRAINING);
    return model;
  }

  private static double step(Model model) {
    FloatBuffer x = Model.floats(BATCH * WIDTH);
    Random random = new Random(1);
    for (int i = 0; i < x.limit(); i++) x.put(i, random.nextFloat());
    return model.trainBatch(BATCH, x, Model.floats(BATCH));
  }

  private static void failsFromBug(Runnable call) {
    try {
      call.run();
    } catch (NntcException e) {
      expect(e.getCause() == BUG);
      return;
    }
    throw new AssertionError("expected a failure");
  }

  private static void throwBug() {
    throw BUG;
  }

  /** Holds the caller back until a worker has had a share of the work. */
  private static void awaitWorker(Bytes dtype, Thread caller) {
    for (int i = 0; i < 1000 && Thread.currentThread() == caller && dtype.threads.size() < 2; i++) Thread.yield();
  }

  static void testADtypeTrainsAsTheBuiltInOneOnThreadsThatEndWithTheModel() throws InterruptedException {
    Bytes dtype = new Bytes("affine");
    Thread caller = Thread.currentThread();
    try (Model model = over(dtype, "bytes"); Model builtIn = over(new Bytes("affine"), "qint8")) {
      near(new float[] {(float) step(model)}, step(builtIn));
      model.saveWeights("bytes-model.safetensors");
      builtIn.saveWeights("qint8-model.safetensors");
      equal(weight(model, "base.weight"), weight(builtIn, "base.weight"));
      model.loadWeights(Source.path("bytes-model.safetensors"));
      near(new float[] {(float) step(model)}, step(builtIn));
      dtype.onDecode = () -> awaitWorker(dtype, caller);
      while (dtype.threads.size() < 2) step(model);
    }
    dtype.threads.remove(caller);
    for (Thread worker : dtype.threads) {
      worker.join(60_000);
      expect(worker.isDaemon() && !worker.isAlive());
    }
  }

  static void testModelsShareABaseWithoutEncodingItAgain() {
    Bytes dtype = new Bytes("affine");
    try (Model sharer = over(dtype, "bytes"); Model reference = over(new Bytes("affine"), "bytes")) {
      try (Model trainer = over(new Bytes("affine"), "bytes")) {
        step(trainer);
        dtype.onEncode = DtypeTest::throwBug;
        sharer.shareWeights(trainer);
      }
      step(reference);
      equal(weight(sharer, "base.weight"), weight(reference, "base.weight"));
      near(new float[] {(float) step(sharer)}, step(reference));
    }
  }

  static void testAQuantizerServesTensorsPoolsAndFilesThatOutlastTheModel() {
    Model model = new Model();
    fails(Status.BAD_CALL, "register it first", () -> model.addDtype(new Bytes("steps")));
    model.addQuantizer(new Steps());
    model.addDtype(new Bytes("steps"));
    try (Tensor values = Tensor.of(new float[] {0.1f, 1, -2, 3.2f}, 4);
         Tensor codes = Tensor.create(model, "bytes", Layout.ROW_MAJOR, 4); TensorPool pool = new TensorPool(model);
         Tensor pooled = pool.request("bytes", Layout.ROW_MAJOR, 0, 0, 4)) {
      fails(IllegalStateException.class, "in use", () -> model.addQuantizer(new Steps()));
      WeightFile.write("steps.safetensors", java.util.Map.of("codes", codes.quantize(values)));
      try (WeightFile file = new WeightFile(model, "steps.safetensors")) {
        model.close();
        System.gc();
        equal(codes.toBytes(), new byte[] {0, 2, -4, 6});
        try (Tensor read = file.read("codes")) {
          pool.allocate();
          near(pooled.copy(read).toFloats(), 0.1, 1.1, -1.9, 3.1);
        }
      }
    }
  }

  static void testAnExceptionOnAWorkerFailsTheCallAndAllLaterOnes() {
    Bytes dtype = new Bytes("affine");
    Thread caller = Thread.currentThread();
    try (Model model = over(dtype, "bytes")) {
      dtype.onDecode = () -> {
        awaitWorker(dtype, caller);
        if (Thread.currentThread() != caller)
          throwBug();
      };
      failsFromBug(() -> {
        while (dtype.threads.size() < 2) step(model);
      });
      dtype.onDecode = () -> {};
      failsFromBug(() -> step(model));
      failsFromBug(() -> model.saveWeights("never.safetensors"));
      expect(!Files.exists(Path.of("never.safetensors")));
    }
  }

  static void testAnExceptionLeavesNoWrongFileOrTensor() throws IOException {
    Bytes dtype = new Bytes("affine");
    try (Model model = over(dtype, "fp32"); Tensor codes = Tensor.create(model, "bytes", Layout.ROW_MAJOR, 2)) {
      model.saveWeights("kept.safetensors", "bytes", 0);
      byte[] before = Files.readAllBytes(Path.of("kept.safetensors"));
      dtype.onEncode = DtypeTest::throwBug;
      failsFromBug(() -> model.saveWeights("kept.safetensors", "bytes", 0));
      equal(Files.readAllBytes(Path.of("kept.safetensors")), before);
      failsFromBug(codes::toFloats);
    }
    try (Model model = over(dtype, "fp32"); Tensor codes = Tensor.create(model, "bytes", Layout.ROW_MAJOR, 2);
         Tensor values = Tensor.of(new float[] {1, 2}, 2)) {
      failsFromBug(() -> codes.quantize(values));
    }
    try (Model model = over(dtype, "bytes")) {
      dtype.onEncode = model::close;
      fails(Status.BAD_CALL, "may not close", () -> step(model));
    }
  }
}
