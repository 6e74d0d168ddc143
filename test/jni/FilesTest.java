import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.FileDescriptor;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.reflect.Field;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import nntc.Description;
import nntc.Destination;
import nntc.Federated;
import nntc.Federated.Kind;
import nntc.Info;
import nntc.Model;
import nntc.Model.Mode;
import nntc.Model.Split;
import nntc.NntcException;
import nntc.NntcException.Status;
import nntc.Quantization;
import nntc.Source;
import nntc.Tensor;
import nntc.WeightFile;

/** Saving, copying and exchanging models. */
final class FilesTest extends Checks {
  /** Its weight is larger than the pieces that pass through callbacks. */
  static final String WIDE = "[Model] loss=mse batch_size=1 [Optimizer] type=sgd "
      + "[base] type=fully_connected input_shape=2 unit=9000 trainable=false [head] type=fully_connected unit=2";

  static final String DEEP =
      "[Model] loss=mse batch_size=1 [Optimizer] type=adam [a] type=fully_connected input_shape=2 unit=256 "
      + "[b] type=fully_connected unit=256 [c] type=fully_connected unit=256 [d] type=fully_connected unit=2";

  /** Holds the last whole file. */
  static final class Store implements Destination.Writer {
    private final ByteArrayOutputStream partial = new ByteArrayOutputStream();
    byte[] whole;

    @Override
    public void write(long offset, byte[] bytes) {
      if (offset == 0)
        partial.reset();
      equal(offset, (long) partial.size());
      partial.writeBytes(bytes);
    }

    @Override
    public void finish() {
      whole = partial.toByteArray();
    }

    Source source() {
      return Source.callback(
          (offset, bytes) -> System.arraycopy(whole, (int) offset, bytes, 0, bytes.length), whole.length);
    }
  }

  static void testWeightsPassThroughCallbacksAndDescriptors() throws IOException {
    try (Model model = compiled(Mode.TRAINING, WIDE); RandomAccessFile file = new RandomAccessFile("wide", "rw")) {
      model.trainBatch(1, X, Y);
      Store store = new Store();
      model.saveWeights(Destination.callback(store), null, 0);
      model.saveWeights(Destination.descriptor(file.getFD()), null, 0);
      equal(Files.readAllBytes(Path.of("wide")), store.whole);
      for (Source source : List.of(store.source(), Source.lastingBuffer(direct(store.whole)))) {
        try (Model loaded = compiled(Mode.TRAINING, WIDE)) {
          loaded.loadWeights(source);
          equal(answers(loaded), answers(model));
        }
      }
      Destination full = Destination.callback((offset, bytes) -> { throw new IOException("no room"); });
      fails(UncheckedIOException.class, "no room", () -> model.saveWeights(full, null, 0));
    }
  }

  static void testCheckpointsGoToADescriptorOrACallback() throws IOException {
    Store store = new Store();
    try (Model unbroken = xor(); Model broken = xor(); RandomAccessFile file = new RandomAccessFile("slots", "rw")) {
      Source slots = Source.descriptor(file.getFD(), 0, -1);
      expect(!broken.resumeIfSaved(slots));
      unbroken.train(null);
      broken.setCheckpointDestination(Destination.callback(store));
      broken.trainSteps(5, null);
      broken.saveCheckpoint(Destination.descriptor(file.getFD()));
      byte[] ofSecondEpoch = store.whole;
      broken.setCheckpointDestination(null);
      broken.trainSteps(5, null);
      expect(store.whole == ofSecondEpoch);
      for (Source source : List.of(slots, store.source())) {
        try (Model resumed = xor()) {
          expect(resumed.resumeIfSaved(source) && resumed.runInfo().steps == (source == slots ? 5 : 4));
          resumed.train(null);
          equal(answers(resumed), answers(unbroken));
        }
      }
    }
  }

  /** Gives up a new file's descriptor, as Android's ParcelFileDescriptor.detachFd does. */
  static int detachedFile() {
    try (RandomAccessFile file = new RandomAccessFile(File.createTempFile("swap", null, new File(".")), "rw")) {
      Field field = FileDescriptor.class.getDeclaredField("fd");
      field.setAccessible(true);
      int number = field.getInt(file.getFD());
      field.setInt(file.getFD(), -1);
      return number;
    } catch (IOException | ReflectiveOperationException e) {
      throw new AssertionError(e);
    }
  }

  static void testAModelSwapsToTheApplicationsFiles() {
    try (Model swapping = described(DEEP); Model resident = compiled(Mode.TRAINING, DEEP)) {
      swapping.setSwapFiles(FilesTest::detachedFile);
      swapping.compile(Mode.TRAINING);
      swapping.set("Model", "memory_budget", String.valueOf(swapping.leastBudget()));
      expect(swapping.plan().swapBytes > 0);
      for (int i = 0; i < 2; i++) equal(swapping.trainBatch(1, X, Y), resident.trainBatch(1, X, Y));
    }
  }

  /** Needs a temporary file, for the test below, which needs a process of its own. */
  public static void main(String[] arguments) throws IOException {
    Files.delete(Path.of("cache"));
    try (Model model = compiled(Mode.TRAINING, DEEP.replace("loss=mse", "loss=mse pull_to_base=1"))) {
      model.setSamples(Split.TRAIN, 4, X, Y);
      fails(NntcException.Status.IO_ERROR, System.getProperty("java.io.tmpdir"), () -> {
        model.set("Model", "memory_budget", String.valueOf(model.leastBudget()));
        model.trainSteps(1, null);
      });
    }
  }

  /** The folder goes before the model needs it, so the error shows that it was the one. */
  static void testWithoutTmpdirTemporaryFilesGoToJavasFolder() throws Exception {
    Files.createDirectory(Path.of("cache"));
    ProcessBuilder java = new ProcessBuilder(Path.of(System.getProperty("java.home"), "bin", "java").toString(), "-cp",
        System.getProperty("java.class.path"), "-Djava.library.path=" + System.getProperty("java.library.path"),
        "-Dcheckout=" + CHECKOUT, "-Djava.io.tmpdir=" + Path.of("cache").toAbsolutePath(), "FilesTest");
    java.environment().remove("TMPDIR");
    equal(java.inheritIO().start().waitFor(), 0);
  }

  static void testACheckpointLeavesOutALoadedBaseAndFindsItAgain() throws IOException {
    String words = WIDE.replace("[head]", "[middle] type=fully_connected unit=2 trainable=false [head]");
    try (Model model = compiled(Mode.TRAINING, words); Model resumed = compiled(Mode.TRAINING, words)) {
      model.saveWeights("wide-base");
      model.loadWeights(Source.path("wide-base"));
      model.trainBatch(1, X, Y);
      model.saveCheckpoint("wide-run");
      expect(Files.size(Path.of("wide-run")) < Files.size(Path.of("wide-base")) / 10);
      resumed.resume("wide-run");
      equal(answers(resumed), answers(model));
    }
  }

  static void testAModelFileNeedsNothingElse() throws IOException {
    try (Model model = xor(); Model opened = new Model()) {
      model.setClassNames("same", "different");
      model.trainSteps(5, null);
      model.export("whole.safetensors", null);
      opened.read(Source.bytes(Files.readAllBytes(Path.of("whole.safetensors"))));
      opened.compile(Mode.INFERENCE);
      equal(answers(opened), answers(model));
      equal(opened.classNames(), model.classNames());
    }
  }

  static void testAPredictorSharesTheBaseAndOutlivesTheTrainer() {
    try (Model predictor = compiled(Mode.INFERENCE, WIDE)) {
      FloatBuffer expected;
      try (Model trainer = compiled(Mode.TRAINING, WIDE)) {
        trainer.setSamples(Split.TRAIN, 4, X, Y);
        trainer.train(step -> {
          predictor.shareWeights(trainer);
          return true;
        });
        expected = answers(trainer);
      }
      equal(predictor.entries().get(0).storage, Info.Entry.Storage.MAPPED);
      equal(answers(predictor), expected);
    }
  }

  /** Each of three threads takes from the next one's model, and then from the last, at times from a listener. */
  static void testModelsShareInEveryDirectionAtOnce() throws Exception {
    Model[] models = {xor(), xor(), xor()};
    List<FutureTask<Object>> tasks = new ArrayList<>();
    for (int i = 0; i < models.length; i++) {
      Model own = models[i], next = models[(i + 1) % 3], last = models[(i + 2) % 3];
      own.set(null, "epochs", "100000");
      tasks.add(new FutureTask<>(() -> {
        for (int round = 0; round < 200; round++) {
          Model other = round < 100 ? next : last;
          shareUnlessTraining(own, other);
          shareUnlessTraining(other, own);
          own.trainSteps(1, step -> shareUnlessTraining(other, own));
        }
        return null;
      }));
    }
    for (FutureTask<Object> task : tasks) {
      Thread thread = new Thread(task);
      thread.setDaemon(true);
      thread.start();
    }
    for (FutureTask<Object> task : tasks) task.get(2, TimeUnit.MINUTES); // Only a deadlock takes that long.
    models[0].shareWeights(models[1]);
    equal(answers(models[0]), answers(models[1]));
    for (Model model : models) model.close();
  }

  private static boolean shareUnlessTraining(Model model, Model from) {
    try {
      model.shareWeights(from);
    } catch (NntcException e) {
      expect(e.getMessage().contains("the model is training"));
    }
    return true;
  }

  static void testEntriesCopyAModel() {
    try (Model model = xor(); Model copy = xor()) {
      model.setClassNames("a", "b");
      model.trainSteps(5, null);
      for (Info.Entry entry : model.entries()) copy.setEntry(entry.name, model.getEntry(entry.name));
      equal(copy.getEntry("classes"), "a\0b\0".getBytes());
      equal(answers(copy), answers(model));
      expect(model.entries().get(0).isWeight && model.entries().get(0).type == Info.Entry.Type.FLOATS);
    }
  }

  static void testWeightFilesAreConvertedInspectedAndWritten() throws IOException {
    try (Model model = xor(); Model shapeless = described(XOR.replace(" ", "").replace("input_shape=2\n", ""))) {
      model.trainSteps(1, null);
      model.saveWeights("floats.safetensors");
      model.convertWeights(new String[] {"floats.safetensors"}, "bytes.safetensors", "qint8", 0);
      expect(model.savedTensors().stream().anyMatch(t -> t.dtype.startsWith("qint8") && t.relativeError > 0));
      try (WeightFile file = new WeightFile("floats.safetensors"); Tensor bias = file.read("out.bias")) {
        expect(file.tensors.size() == 4 && file.formatVersion > 0 && file.bytes > 0 && file.activations == null);
        equal(bias.toFloats(), weight(model, "out.bias"));
        WeightFile.write("one.safetensors", Map.of("b", bias));
      }
      try (WeightFile file = new WeightFile("one.safetensors")) {
        equal(List.of(file.tensors.get(0).name, file.tensors.get(0).bytes), List.of("b", 8L));
      }
      shapeless.compileForWeights(Mode.INFERENCE, "floats.safetensors");
      equal(shapeless.inputSizes(), longs(2));
      model.saveReport("report.csv", "loss", "loss\n1\n");
      equal(Files.readString(Path.of("report.csv")), "loss\n1\n");
    }
  }

  static void testADescriptionIsReadCopiedAndWritten() {
    try (Model model = xor(); Model copy = new Model(); Model reread = new Model()) {
      Description description = model.description();
      for (Description.Section section : description.sections()) {
        equal(section.kind, Description.kindOf(section.name));
        copy.description().copySection(section.name, model, section.name);
      }
      copy.description().expand();
      copy.description().writeIni("copy.ini");
      reread.read(Source.path("copy.ini"));
      equal(reread.description().get("hidden", "unit"), "8");
      Description.Key key = description.keys("Optimizer").get(1);
      equal(List.of(key.key, key.value, key.line), List.of("learning_rate", "0.05", 7L));
      equal(description.checkKey(Description.Kind.LAYER, "fully_connected", "UNIT", "3").name, "unit");
      fails(Status.BAD_MODEL, "epochs", () -> description.checkKey(Description.Kind.MODEL, null, "epochs", "many"));
      expect(description.isSourceLayerType("weight") && !description.isSourceLayerType("flatten"));
    }
  }

  static void testNntrainersWeightsAreTransposed() {
    try (Model model = described("[Model] batch_size=1 [fc] type=fully_connected input_shape=1:1:3 unit=2")) {
      model.useNntrainerConventions();
      model.compile(Mode.INFERENCE);
      model.setWeight("fc.weight", floats(1, 2, 3, 4, 5, 6));
      equal(model.nntrainerWeights("fc").get(0).shape, longs(1, 1, 3, 2));
      FloatBuffer values = Model.floats(6);
      model.getNntrainerWeight("fc", 0, values);
      equal(values, floats(1, 4, 2, 5, 3, 6));
    }
  }

  static void testAnIntegerModelIsCalibratedOnArraysOrTensors() throws IOException {
    try (Model model = xor(); Model integer = compiled(Mode.INFERENCE, XOR.replace(" ", ""));
         Tensor x = Tensor.of(new float[] {0, 0, 0, 1, 1, 0, 1, 1}, 4, 2)) {
      model.train(null);
      Quantization.Options arrays = new Quantization.Options(), tensors = new Quantization.Options();
      arrays.inputs = new FloatBuffer[] {X};
      arrays.samples = 4;
      tensors.inputTensors = Map.of("hidden", x);
      Quantization result = model.quantize(arrays, "integer.safetensors");
      expect(result.samples == 4 && result.top1Agreement == 1 && result.layers.get(0).signalToNoise > 20);
      equal(model.quantize(tensors, "again.safetensors").outputError, result.outputError);
      integer.loadWeights(Source.path("integer.safetensors"));
      expect(integer.plan().activations.startsWith("qint8") && answers(integer).get(3) > 0.9);

      tensors.saveFlags = Model.SAVE_TRAINED_ONLY;
      fails(Status.BAD_CALL, "", () -> model.quantize(tensors, "refused.safetensors"));
      arrays.activations = null;
      arrays.weightDtype = "qint4";
      model.quantize(arrays, "nibbles.safetensors");
      try (WeightFile file = new WeightFile("nibbles.safetensors")) {
        expect(file.activations == null && file.tensors.stream().anyMatch(t -> t.dtype.startsWith("qint4")));
      }
    }
  }

  static void testAServerAveragesItsClientsByTheirSamples() {
    try (Model server = xor(); Model small = xor(); Model large = xor()) {
      server.acceptInitialWeights();
      server.federated().beginRound();
      Source weights = Source.bytes(server.federated().takeUpdate(Kind.WEIGHTS));
      for (Model client : List.of(small, large)) client.federated().applyUpdates(Kind.WEIGHTS, weights);
      small.trainBatch(1, X, Y);
      large.trainSteps(3, null);
      equal(large.runInfo().roundSamples, 6L);
      Source a = Source.bytes(small.federated().takeUpdate(Kind.DELTA));
      Source b = Source.bytes(large.federated().takeUpdate(Kind.DELTA, null, 3));
      Federated.UpdateInfo info = server.federated().checkUpdate(Kind.DELTA, b);
      expect(info.samples == 3 && info.steps == 3 && info.norm > 0);
      fails(Status.BAD_DATA, "", () -> server.federated().checkUpdate(Kind.DELTA, weights));
      server.federated().applyUpdates(Kind.DELTA, a, b);
      float[] one = weight(small, "out.bias"), three = weight(large, "out.bias");
      near(weight(server, "out.bias"), (one[0] + 3 * three[0]) / 4, (one[1] + 3 * three[1]) / 4);
    }
  }
}
