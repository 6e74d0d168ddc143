import nntc.Frame;

/** The user's examples. Each frame has the index of its class's name. */
final class Album {
  final String[] names;
  final Frame[] frames;
  final int[] classes;

  Album(String[] names, Frame[] frames, int[] classes) {
    this.names = names;
    this.frames = frames;
    this.classes = classes;
  }
}
