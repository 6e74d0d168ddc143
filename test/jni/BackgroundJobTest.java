import java.awt.image.BufferedImage;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import javax.imageio.ImageIO;
import nntc.Progress;

/** Applications/BackgroundJob, on the small model file that check_java.sh has exported. */
final class BackgroundJobTest extends Checks {
  static final String MODEL = "classifier.safetensors";
  static final List<String> CLASSES = List.of("red", "green", "blue");
  static final int KILLED_AFTER = 14, BY_SIGKILL = 128 + 9;

  static void testTheJobIsKilledOrStoppedResumesAndPredicts() throws Exception {
    Random random = new Random(1);
    for (int i = 0; i < 33; i++) {
      paint(Path.of(i < 30 ? "photos/" + CLASSES.get(i % 3) : "new", i + ".png"), i % 3, random);
    }
    equal(job("unbroken", step -> true).doWork(), LearnJob.Result.SUCCESS);

    LearnJob[] stopped = new LearnJob[1];
    stopped[0] = job("stopped", step -> {
      stopped[0].onStopped();
      return true;
    });
    equal(stopped[0].doWork(), LearnJob.Result.RETRY);
    equal(job("stopped", step -> expect(step.steps > 1)).doWork(), LearnJob.Result.SUCCESS);

    Process doomed = java("BackgroundJobTest");
    equal(doomed.inputReader().readLine(), "waiting");
    equal(doomed.destroyForcibly().waitFor(), BY_SIGKILL);
    expect(!Files.exists(Path.of("killed", Classifier.HEAD)));
    String first = linesOf(java("Main", "learn", MODEL, "killed", "photos")).get(0);
    expect(first.startsWith("epoch 3"));

    for (String folder : List.of("stopped", "killed")) {
      equal(Files.readAllBytes(Path.of(folder, Classifier.HEAD)),
          Files.readAllBytes(Path.of("unbroken", Classifier.HEAD)));
    }
    List<String> answers = linesOf(java("Main", "predict", MODEL, "killed", "new/30.png", "new/31.png", "new/32.png"));
    for (int i = 0; i < 3; i++) equal(answers.get(i).split(" ")[1], CLASSES.get(i));
  }

  static void testAJobForAnotherAlbumStartsAfresh() throws Exception {
    Random random = new Random(2);
    for (int i = 0; i < 15; i++) paint(Path.of("album", CLASSES.get(i % 3), i + ".png"), i % 3, random);
    File folder = new File("renamed"), album = new File("album");
    LearnJob[] stopped = new LearnJob[1];
    stopped[0] = Main.job(MODEL, folder, album, step -> {
      if (step.steps == 50)
        stopped[0].onStopped();
      return true;
    });
    equal(stopped[0].doWork(), LearnJob.Result.RETRY);

    Files.move(Path.of("album/red"), Path.of("album/apple"));
    equal(Main.job(MODEL, folder, album, null).doWork(), LearnJob.Result.SUCCESS);
    equal(List.of(folder.list()), List.of(Classifier.HEAD));
    equal(linesOf(java("Main", "predict", MODEL, "renamed", "album/apple/0.png")).get(0).split(" ")[1], "apple");
  }

  /** Runs the job into its third epoch, and waits there to be killed. */
  public static void main(String[] arguments) throws IOException {
    job("killed", step -> {
      if (step.steps < KILLED_AFTER)
        return true;
      System.out.println("waiting");
      while (true) LockSupport.park();
    }).doWork();
  }

  static LearnJob job(String folder, Progress.Listener listener) throws IOException {
    return Main.job(MODEL, new File(folder), new File("photos"), listener);
  }

  static void paint(Path path, int channel, Random random) throws IOException {
    BufferedImage image = new BufferedImage(41, 30, BufferedImage.TYPE_INT_RGB);
    for (int i = 0; i < 41 * 30; i++)
      image.setRGB(i % 41, i / 41, random.nextInt() & 0x3f3f3f | 0xc00000 >> 8 * channel);
    Files.createDirectories(path.getParent());
    ImageIO.write(image, "png", path.toFile());
  }

  static Process java(String... arguments) throws IOException {
    List<String> command = new ArrayList<>(List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString()));
    for (String name : List.of("java.class.path", "java.library.path", "checkout")) {
      command.add("-D" + name + "=" + System.getProperty(name));
    }
    command.addAll(List.of(arguments));
    return new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
  }

  static List<String> linesOf(Process process) throws Exception {
    try (BufferedReader output = process.inputReader()) {
      List<String> lines = output.lines().toList();
      equal(process.waitFor(), 0);
      return lines;
    }
  }
}
