import java.awt.image.BufferedImage;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import javax.imageio.ImageIO;
import nntc.Frame;
import nntc.Progress;
import nntc.Source;

/** Stands in for the phone on a desktop's JVM: for its assets, its camera and its scheduler. */
public final class Main {
  private static final int ROW_ALIGNMENT = 64;

  public static void main(String[] arguments) throws IOException {
    if (arguments.length == 4 && arguments[0].equals("learn")) {
      job(arguments[1], new File(arguments[2]), new File(arguments[3]), Main::report).doWork();
    } else if (arguments.length >= 4 && arguments[0].equals("predict")) {
      try (Classifier classifier = new Classifier(asset(arguments[1]), new File(arguments[2]))) {
        for (String path : Arrays.copyOfRange(arguments, 3, arguments.length)) {
          System.out.println(path + ": " + classifier.describe(frame(new File(path))));
        }
      }
    } else {
      System.err.println("usage: Main learn MODEL FOLDER PHOTOS\n       Main predict MODEL FOLDER IMAGE...");
      System.exit(2);
    }
  }

  static LearnJob job(String modelPath, File folder, File photos, Progress.Listener listener) throws IOException {
    folder.mkdirs();
    String versions = version(new File(modelPath)) + version(photos);
    String id = UUID.nameUUIDFromBytes(versions.getBytes(StandardCharsets.UTF_8)).toString();
    return new LearnJob(id, asset(modelPath), folder, album(photos), listener);
  }

  /** A text that changes with the file, or with any in the folder. */
  private static String version(File file) throws IOException {
    if (!file.isDirectory())
      return file.getCanonicalPath() + ' ' + file.length() + ' ' + file.lastModified() + '\n';
    StringBuilder versions = new StringBuilder();
    for (File inner : list(file)) versions.append(version(inner));
    return versions.toString();
  }

  private static boolean report(Progress step) {
    if (step.epochStep == step.epochSteps)
      System.out.printf("epoch %d: loss %.4f%n", step.epoch, step.loss);
    return true;
  }

  private static Asset asset(String path) {
    return model -> {
      try (FileInputStream file = new FileInputStream(path)) {
        model.read(Source.descriptor(file.getFD(), 0, -1));
      }
    };
  }

  /** Each subfolder is a class. */
  private static Album album(File photos) throws IOException {
    List<String> names = new ArrayList<>();
    List<Frame> frames = new ArrayList<>();
    List<Integer> classes = new ArrayList<>();
    for (File folder : list(photos)) {
      for (File photo : list(folder)) {
        frames.add(frame(photo));
        classes.add(names.size());
      }
      names.add(folder.getName());
    }
    return new Album(
        names.toArray(new String[0]), frames.toArray(new Frame[0]), classes.stream().mapToInt(i -> i).toArray());
  }

  private static File[] list(File folder) throws IOException {
    File[] files = folder.listFiles(file -> !file.isHidden());
    if (files == null)
      throw new IOException(folder + " is not a folder");
    Arrays.sort(files);
    return files;
  }

  /** Lays an image out as CameraX does for RGBA_8888, with padding after each row. */
  private static Frame frame(File photo) throws IOException {
    BufferedImage image = ImageIO.read(photo);
    if (image == null)
      throw new IOException(photo + " is not an image");
    int width = image.getWidth(), height = image.getHeight();
    int rowStride = (4 * width + ROW_ALIGNMENT - 1) / ROW_ALIGNMENT * ROW_ALIGNMENT;
    ByteBuffer pixels = ByteBuffer.allocateDirect(rowStride * height);
    for (int y = 0; y < height; y++) {
      for (int x = 0; x < width; x++) pixels.putInt(y * rowStride + 4 * x, Integer.rotateLeft(image.getRGB(x, y), 8));
    }
    return new Frame(pixels, width, height, rowStride, Frame.Format.RGBA, 0);
  }
}
