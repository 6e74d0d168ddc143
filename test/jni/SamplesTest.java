import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import nntc.Frame;
import nntc.Frame.Format;
import nntc.Info;
import nntc.Model;
import nntc.Model.Mode;
import nntc.Model.Split;
import nntc.NntcException.Status;
import nntc.Tensor;

/** The forms that samples take: named buffers, tensors, frames, functions and files. */
final class SamplesTest extends Checks {
  static final Class<?> REFUSED = IllegalArgumentException.class;
  static final String PHOTOS = "[Model] loss=cross batch_size=2 epochs=3 [Optimizer] type=sgd learning_rate=0.1 "
      + "[in] type=flatten input_shape=3:2:2 [fc] type=fully_connected unit=2 "
      + "[train_set] type=dir path=absent shuffle=false mean=0.5 deviation=0.25";

  static void testInputsGoByName() {
    Map<String, Tensor> once;
    try (Model model = compiled(Mode.INFERENCE,
             "[Model] batch_size=2 input_layers=right,left [left] type=input input_shape=1 "
                 + "[right] type=input input_shape=1 [out] type=subtract input_layers=left,right");
         Tensor left = Tensor.of(new float[] {5, 7}, 2, 1); Tensor right = Tensor.of(new long[] {2, 3}, 2, 1);
         Tensor given = Tensor.create("fp32", 2, 1)) {
      equal(model.inputs().get(0).name, "right");
      FloatBuffer out = Model.floats(1);
      model.predict(1, Map.of("left", floats(5), "Right", floats(2)), Map.of("out", out));
      equal(out.get(0), 3f);
      Map<String, Tensor> inputs = Map.of("left", left, "right", right);
      try (Tensor made = model.run(inputs).get("out")) {
        near(made.toFloats(), 3, 4);
      }
      model.run(inputs, Map.of("out", given));
      near(given.toFloats(), 3, 4);
      once = model.runOnce(inputs);
      fails(REFUSED, "'right' is missing", () -> model.run(Map.of("left", left)));
      fails(REFUSED, "twice", () -> model.run(Map.of("left", left, "LEFT", left)));
      fails(Status.BAD_CALL, "did you mean 'left'", () -> model.run(Map.of("lefd", left)));
    }
    Tensor view = once.get("out").slice(0, 1, 2); // Both outlast their model.
    once.get("out").close();
    near(view.toFloats(), 4);
    view.close();
  }

  static void testAFrameIsResizedTurnedAndNormalized() {
    // Each 2 by 2 block has one colour, and each row 3 bytes of padding.
    ByteBuffer pixels = ByteBuffer.allocateDirect(1 + 3 * 19 + 16).position(1);
    for (int y = 0; y < 4; y++) {
      for (int x = 0; x < 4; x++) pixels.putInt(1 + 19 * y + 4 * x, 51 * (y / 2 * 2 + x / 2) << 8 | 0xff0000ff);
    }
    try (Model model = compiled(Mode.INFERENCE,
             "[Model] batch_size=1 [in] type=input input_shape=3:2:2 "
                 + "[train_set] type=dir path=absent mean=0.2,0.5,0 deviation=0.2,0.25,1")) {
      double a = -4 / 7.0, b = 1 / 7.0, c = 6 / 7.0, d = 11 / 7.0; // A triangle filter takes 1/7 from the next block.
      near(model.predict(new Frame(pixels, 4, 4, 19, Format.BGRA, 0)), a, b, c, d, -2, -2, -2, -2, 1, 1, 1, 1);
      near(model.predict(new Frame(pixels, 4, 4, 19, Format.BGRA, 90)), c, a, d, b, -2, -2, -2, -2, 1, 1, 1, 1);
      fails(REFUSED, "do not hold", () -> new Frame(pixels, 4, 4, 20, Format.BGRA, 0));
      fails(REFUSED, "do not hold", () -> new Frame(pixels, 1 << 30, 1 << 30, 0, Format.RGBA, 0));
      fails(REFUSED, "do not hold", () -> new Frame(new byte[11], 2, 2, Format.RGB));
      fails(Status.BAD_CALL, "row_stride", () -> model.predict(new Frame(pixels, 4, 4, -19, Format.BGRA, 0)));
      fails(Status.BAD_CALL, "rotation", () -> model.predict(new Frame(pixels, 4, 4, 19, Format.BGRA, 45)));
    }
  }

  static Frame[] twoFrames() {
    return new Frame[] {new Frame(new byte[] {0, 50, 100, 120}, 2, 2, Format.GREY),
        new Frame(new byte[] {-1, 9, 30}, 1, 1, Format.RGB)};
  }

  static void testFramesAndClassIndicesTrainAsFloatsDo() {
    int[] classes = {1, 0};
    try (Model set = compiled(Mode.TRAINING, PHOTOS); Model steps = compiled(Mode.TRAINING, PHOTOS);
         Model arrays = compiled(Mode.TRAINING, PHOTOS)) {
      set.setSamples(Split.TRAIN, twoFrames(), classes);
      System.gc(); // Only the model refers to the pixels.
      set.train(null);
      FloatBuffer x = Model.floats(24);
      for (Frame frame : twoFrames()) x.put(arrays.convertFrame("in", frame));
      Map<String, FloatBuffer> inputs = Map.of("in", x.flip()),
                               labels = Map.of(arrays.labels().get(0).name, floats(1, 0));
      for (int i = 0; i < 3; i++) equal(steps.trainBatch(twoFrames(), classes), arrays.trainBatch(2, inputs, labels));
      equal(weight(set, "fc.weight"), weight(arrays, "fc.weight"));
      fails(REFUSED, "2 frames, but 1 classes", () -> steps.trainBatch(twoFrames(), new int[1]));
      fails(Status.BAD_DATA, "out of range", () -> set.setSamples(Split.TRAIN, twoFrames(), new int[] {0, 2}));
      equal(set.evaluate(Split.TRAIN).samples, 2L);
    }
  }

  static void testClassNamesTravelWithTheWeights() {
    try (Model model = xor(); Model loaded = xor()) {
      equal(model.classNames(), List.of());
      model.setClassNames("z\u00e8bre", "\ud83d\ude00");
      model.trainSteps(1, null);
      model.saveWeights("named.safetensors");
      loaded.loadWeights(nntc.Source.path("named.safetensors"));
      equal(loaded.classNames(), List.of("z\u00e8bre", "\ud83d\ude00"));
    }
  }

  static void fillXor(long index, float[][] inputs, float[][] labels) {
    X.duplicate().position(2 * (int) index).get(inputs[0]);
    labels[0][(int) (index ^ index >> 1) & 1] = 1;
  }

  static void testTensorsAndFunctionsServeAsArraysDo() {
    try (Model arrays = xor(); Model tensors = xor(); Model function = xor()) {
      try (Tensor x = Tensor.of(new int[] {0, 0, 0, 1, 1, 0, 1, 1}, 4, 2);
           Tensor y = Tensor.of(new int[] {0, 1, 1, 0}, 4)) {
        tensors.setSamples(Split.TRAIN, Map.of("hidden", x), Map.of(tensors.labels().get(0).name, y));
      }
      function.setSamples(Split.TRAIN, 4, SamplesTest::fillXor);
      for (Model model : List.of(arrays, tensors, function)) model.trainSteps(5, null);
      expect(answers(tensors).equals(answers(arrays)) && answers(function).equals(answers(arrays)));
      try (Tensor x = Tensor.of(new float[] {0, 0}, 1, 2); Tensor y = Tensor.of(new int[] {0}, 1)) {
        equal(tensors.trainBatch(Map.of("hidden", x), Map.of(tensors.labels().get(0).name, y)),
            arrays.trainBatch(1, X, Y));
      }

      function.setSamples(Split.TEST, 4, (index, inputs, labels) -> { throw new IOException("no camera"); });
      fails(UncheckedIOException.class, "no camera", () -> function.evaluate(Split.TEST));
      function.setSamples(Split.TEST, 4, (index, inputs, labels) -> inputs[0] = new float[3]);
      fails(REFUSED, "3 floats, not 2", () -> function.evaluate(Split.TEST));
      expect(function.hasData(Split.TEST));
      function.removeSamples(Split.TEST);
      expect(!function.hasData(Split.TEST));
    }
  }

  static void testAGeneratorEndsItsEpochs() {
    int[] next = {0};
    try (Model generated = xor(); Model stepped = xor(); Model other = new Model()) {
      generated.removeSamples(Split.TRAIN);
      generated.setGenerator(Split.TRAIN, (inputs, labels) -> {
        fillXor(next[0] % 4, inputs, labels);
        return ++next[0] % 4 == 0;
      });
      generated.set("Model", "epochs", "1").train(null);
      stepped.trainBatch(2, X, Y);
      stepped.trainBatch(2, X.duplicate().position(4), Y.duplicate().position(4));
      equal(answers(generated), answers(stepped));
      fails(REFUSED, "setGenerator", () -> other.description().copySection("train_set", generated, "train_set"));
    }
  }

  static void testEachPredictionIsReported() throws IOException {
    Files.writeString(Path.of("xor.csv"), "0,0\n0,1\n1,0\n1,1\n");
    try (Model model = xor()) {
      model.train(null);
      List<Info.Prediction> evaluated = new ArrayList<>(), predicted = new ArrayList<>();
      equal(model.evaluate(Split.TRAIN, evaluated::add).accuracy, 1.0);
      model.predictFiles(new String[] {"xor.csv"}, null, predicted::add);
      model.predictFiles(new String[] {"xor.csv"}, new String[] {"xor.npy"}, null);
      Info.Prediction row = evaluated.get(2);
      expect(row.sample == 2 && row.best == 1 && row.label == 1 && row.path == null && predicted.get(2).label == -1);
      near(row.values, answers(model).get(4), answers(model).get(5));
      equal(predicted.get(2).values, row.values);
      expect(Files.size(Path.of("xor.npy")) > 32);
      fails(REFUSED, "1 input paths, not 0", () -> model.predictFiles(new String[0], null, predicted::add));
    }
  }
}
