import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import nntc.CancelToken;
import nntc.Destination;
import nntc.Model;
import nntc.NntcException;
import nntc.Progress;
import nntc.Source;

/**
 * Learns the user's classes in the background. Its two methods are those of a Worker of Android's WorkManager. The
 * system may stop it or kill its process at any time, and the next job goes on from the last checkpoint.
 */
final class LearnJob {
  enum Result { SUCCESS, RETRY }

  private static final String CHECKPOINT = "checkpoint-";

  private final String id;
  private final Asset modelFile;
  private final File folder;
  private final Album album;
  private final Progress.Listener listener;
  private final CancelToken token = new CancelToken();

  /**
   * The id stays while a job is retried, and is new for another album or model file, as Worker.getId is. The folder is
   * the app's own, as from Context.getFilesDir.
   */
  LearnJob(String id, Asset modelFile, File folder, Album album, Progress.Listener listener) {
    this.id = id;
    this.modelFile = modelFile;
    this.folder = folder;
    this.album = album;
    this.listener = listener;
  }

  Result doWork() throws IOException {
    // Another job's checkpoint would bring back its classes, and what it had learned of them.
    File checkpointFile = new File(folder, CHECKPOINT + id);
    try (Model model = new Model(System.err::println);
         RandomAccessFile checkpoint = new RandomAccessFile(checkpointFile, "rw")) {
      modelFile.readInto(model);
      model.compile(Model.Mode.TRAINING);
      model.setClassNames(album.names);
      model.setSamples(Model.Split.TRAIN, album.frames, album.classes);

      model.resumeIfSaved(Source.descriptor(checkpoint.getFD(), 0, -1));
      model.setCheckpointDestination(Destination.descriptor(checkpoint.getFD())); // After each epoch, and on a cancel.
      model.setCancelToken(token);
      model.train(listener);
      model.saveWeights(new File(folder, Classifier.HEAD).getPath(), null, Model.SAVE_TRAINED_ONLY);
    } catch (NntcException e) {
      if (e.getStatus() == NntcException.Status.CANCELLED)
        return Result.RETRY;
      throw e;
    }
    deleteCheckpoints();
    return Result.SUCCESS;
  }

  /** Also those of jobs that never finished. */
  private void deleteCheckpoints() throws IOException {
    try (DirectoryStream<Path> checkpoints = Files.newDirectoryStream(folder.toPath(), CHECKPOINT + "*")) {
      for (Path checkpoint : checkpoints) Files.delete(checkpoint);
    }
  }

  /** It may come on any thread: before, during or after doWork. */
  void onStopped() {
    token.cancel();
  }
}
