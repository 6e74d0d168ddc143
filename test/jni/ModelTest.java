import java.io.FileInputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import nntc.Metrics;
import nntc.Model;
import nntc.Model.Mode;
import nntc.Model.Split;
import nntc.NntcException;
import nntc.NntcException.Status;
import nntc.Progress;
import nntc.Source;

/** Training and predicting on floats, callbacks, threads and failures. */
final class ModelTest extends Checks {
  static void testAStepMatchesTheFormula() {
    try (Model model = new Model()) {
      model.set("Model", "loss", "mse").set("Model", "batch_size", "1");
      model.set("Optimizer", "type", "sgd").set("Optimizer", "learning_rate", "0.25");
      model.set("fc", "type", "fully_connected").set("fc", "input_shape", "2").set("fc", "unit", "1");
      model.set("fc", "activation", "tanh").set("fc", "activation", null).compile(Mode.TRAINING);
      expect(model.poolBytes() > 0 && model.inputSizes()[0] == 2 && model.outputSizes()[0] == 1);
      expect(model.weights().size() == 2 && Arrays.equals(model.weights().get("fc.weight"), new long[] {1, 2}));
      model.setWeight("fc.weight", floats(1, 2));
      model.setWeight("fc.bias", floats(0.5f));

      FloatBuffer input = floats(99, 3, -1).position(1), output = floats(7, 7, 7).position(1), weight = Model.floats(2);
      model.predict(1, input.asReadOnlyBuffer(), output);
      expect(input.position() == 1 && output.position() == 1 && output.clear().equals(floats(7, 1.5f, 7)));
      model.predictRow("4, True", output);
      expect(output.get(0) == 6.5f);
      expect(model.trainBatch(1, input, floats(0.5f)) == 1);
      model.getWeight("fc.weight", weight);
      expect(weight.equals(floats(1 - 0.25f * 2 * 3, 2 + 0.25f * 2)));
    }
  }

  static void testTrainingReportsEveryStepAndLearns() {
    try (Model model = xor()) {
      model.setSamples(Split.TRAIN, 4, floats(0, 0, 0, 1, 1, 0, 1, 1), floats(1, 0, 0, 1, 0, 1, 1, 0));
      model.setSamples(Split.VALID, 4, X, Y);
      System.gc(); // Only the model refers to the first samples.
      List<Progress> seen = new ArrayList<>();
      model.train(progress -> answers(model) != null && seen.add(progress));
      Progress third = seen.get(2), last = seen.get(199);
      expect(third.epoch == 2 && third.epochs == 100 && third.epochStep == 1 && third.epochSteps == 2);
      expect(third.steps == 3 && third.samples == 2 && third.validation == null);
      expect(seen.size() == 200 && model.isFinished() && last.loss < third.loss / 10);
      Metrics metrics = model.evaluate(Split.VALID);
      expect(metrics.samples == 4 && metrics.accuracy == 1 && metrics.loss == last.validation.loss);
      expect(metrics.values.get("f1") == 1 && metrics.values.equals(last.validation.values));
    }
  }

  static void testWeightsComeFromAPathABufferOrADescriptor() throws Exception {
    FloatBuffer expected;
    try (Model model = xor()) {
      model.trainSteps(5, null);
      model.saveWeights("xor.safetensors");
      expected = answers(model);
    }
    byte[] bytes = Files.readAllBytes(Path.of("xor.safetensors")), padded = new byte[bytes.length + 10];
    System.arraycopy(bytes, 0, padded, 3, bytes.length);
    Files.write(Path.of("assets"), padded);
    try (FileInputStream assets = new FileInputStream("assets")) {
      Source descriptor = Source.descriptor(assets.getFD(), 3, bytes.length);
      Source buffer = Source.buffer(direct(padded).position(3).limit(3 + bytes.length));
      for (Source source : List.of(Source.path("xor.safetensors"), buffer, descriptor)) {
        try (Model model = xor()) {
          fails(Status.BAD_CALL, "no weights", () -> answers(model));
          model.acceptInitialWeights();
          expect(!answers(model).equals(expected));
          model.loadWeights(source);
          expect(answers(model).equals(expected));
        }
      }
      assets.close();
      try (Model model = xor()) {
        fails(NntcException.class, "", () -> model.loadWeights(descriptor));
        fails(Status.BAD_DATA, "", () -> model.loadWeights(Source.buffer(direct(padded))));
      }
    }
  }

  static void testAResumedRunEndsAsAnUnbrokenOne() {
    try (Model unbroken = xor(); Model broken = xor(); Model resumed = xor()) {
      unbroken.train(null);
      broken.trainSteps(7, null);
      broken.saveCheckpoint("checkpoint");
      resumed.resume("checkpoint");
      expect(!resumed.isFinished());
      resumed.train(null);
      expect(answers(resumed).equals(answers(unbroken)));
    }
  }

  static void testLayersFreezeAndClassesAreAdded() {
    try (Model model = xor()) {
      model.acceptInitialWeights();
      FloatBuffer before = Model.floats(16), after = Model.floats(16), answers = answers(model);
      model.getWeight("hidden.weight", before);
      model.setTrainable(false, "hidden");
      model.trainSteps(3, null);
      model.getWeight("hidden.weight", after);
      expect(after.equals(before) && !answers(model).equals(answers));
      model.addClasses("out", 1);
      fails(IllegalArgumentException.class, "too few for 4 samples of 3", () -> answers(model));
    }
  }

  static void testAnotherThreadCancelsOrCloses() throws Exception {
    for (boolean closes : new boolean[] {false, true}) {
      Model model = xor().set("Model", "epochs", "1000000000");
      CountDownLatch started = new CountDownLatch(1);
      CompletableFuture<Void> training =
          CompletableFuture.runAsync(() -> fails(Status.CANCELLED, "", () -> model.train(progress -> {
            started.countDown();
            return answers(model) != null;
          })));
      expect(started.await(60, TimeUnit.SECONDS));
      if (closes)
        model.close();
      model.cancel();
      training.get(60, TimeUnit.SECONDS);
      if (!closes)
        model.trainSteps(1, null);
      model.close();
      model.close();
      fails(IllegalStateException.class, "closed", () -> answers(model));
      fails(IllegalStateException.class, "closed", () -> model.train(null));
    }
  }

  static void testCallbacksCannotHarmTheModel() {
    try (Model model = xor()) {
      fails(ArithmeticException.class, "", () -> model.train(progress -> 1 / (progress.steps - 3) > -9));
      for (Runnable call : List.<Runnable>of(model::close, () -> model.train(null), () -> model.addClasses("out", 1))) {
        fails(IllegalStateException.class, "may not", () -> model.trainSteps(1, progress -> {
          call.run();
          return true;
        }));
      }
      model.trainSteps(1, progress -> expect(progress.steps == 7));
      model.saveWeights("head.safetensors");
    }
    List<String> notices = new ArrayList<>();
    Model[] self = new Model[1];
    try (Model model = self[0] = new Model(notice -> expect(notices.add(notice) && self[0].isFinished()))) {
      model.read(Source.buffer(direct(XOR.replace("[out]", "[other]").getBytes())));
      model.compile(Mode.INFERENCE);
      fails(IllegalStateException.class, "the log may not",
          () -> model.loadWeights(Model.LOAD_PARTIAL, Source.path("head.safetensors")));
      model.acceptInitialWeights();
      expect(notices.size() == 1 && answers(model) != null);
    }
  }

  static void testFailuresCarryTheStatusAndTheCause() {
    try (Model model = xor(); Model empty = new Model()) {
      fails(
          Status.IO_ERROR, "n\u00f6ne\ud83d\ude00.ini", () -> empty.readIni(Source.path("n\u00f6ne\ud83d\ude00.ini")));
      fails(Status.BAD_CALL, "not compiled", () -> answers(empty));
      fails(Status.BAD_CALL, "", () -> empty.set("in", null, "input"));
      fails(Status.BAD_MODEL, "dense",
          () -> empty.set("Model", "loss", "mse").set("a", "type", "dense").compile(Mode.TRAINING));
      fails(Status.BAD_DATA, "is nan", () -> model.trainBatch(1, floats(Float.NaN, 0), Y));
      fails(Status.BAD_CALL, "", () -> model.trainBatch(-1, X, Y));
      fails(NntcException.class, "hidden.weight", () -> model.getWeight("hidden.weight", Model.floats(15)));
      fails(NullPointerException.class, "", () -> model.predict(1, X, null));

      Class<?> refused = IllegalArgumentException.class;
      ByteBuffer bytes = ByteBuffer.allocateDirect(64);
      fails(refused, "null character", () -> model.saveWeights("a\0b"));
      fails(refused, "not direct", () -> Source.buffer(ByteBuffer.allocate(8)));
      fails(refused, "input 0 is not direct", () -> model.predict(1, FloatBuffer.allocate(2), Model.floats(2)));
      fails(refused, "byte order", () -> model.predict(1, X, bytes.asFloatBuffer()));
      fails(refused, "multiple of 4",
          () -> model.predict(1, X, bytes.position(1).order(ByteOrder.nativeOrder()).asFloatBuffer()));
      fails(refused, "read-only", () -> model.predict(1, X, Y.asReadOnlyBuffer()));
      fails(refused, "output 0 has 7 floats", () -> model.predict(4, X, Model.floats(7)));
      fails(refused, "label 0 has 3 floats", () -> model.trainBatch(2, X, Model.floats(3)));
      fails(refused, "1 input buffers, not 2",
          () -> model.trainBatch(2, new FloatBuffer[] {X, X}, new FloatBuffer[] {Y}));
    }
  }
}
