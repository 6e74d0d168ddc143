import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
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

  private final Asset modelFile;
  private final File folder;
  private final Album album;
  private final Progress.Listener listener;
  private final CancelToken token = new CancelToken();

  /** The folder is the app's own, as from Context.getFilesDir. */
  LearnJob(Asset modelFile, File folder, Album album, Progress.Listener listener) {
    this.modelFile = modelFile;
    this.folder = folder;
    this.album = album;
    this.listener = listener;
  }

  Result doWork() throws IOException {
    File checkpointFile = new File(folder, "checkpoint");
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
    if (!checkpointFile.delete())
      throw new IOException("cannot delete " + checkpointFile);
    return Result.SUCCESS;
  }

  /** It may come on any thread: before, during or after doWork. */
  void onStopped() {
    token.cancel();
  }
}
