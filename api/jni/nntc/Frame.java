package nntc;

import java.nio.Buffer;
import java.nio.ByteBuffer;

/** A camera frame or another image of any size, as bytes in HWC order with the top row first. */
public final class Frame {
  /** The bytes of a pixel, in the order of memory. Android's RGBA_8888 and ARGB_8888 are both RGBA. */
  public enum Format {
    GREY(1),
    RGB(3),
    RGBA(4),
    BGRA(4);

    private final int bytes;

    Format(int bytes) {
      this.bytes = bytes;
    }
  }

  private static final int LAYOUT_FIELDS = 5;

  private final ByteBuffer pixels;
  private final int[] layout;

  /** A copy of upright pixels whose rows have no padding. */
  public Frame(byte[] pixels, int width, int height, Format format) {
    this((ByteBuffer) Memory.of(pixels).rewind(), width, height, 0, format, 0);
  }

  /**
   * Refers to the pixels of a direct buffer, from its position. The row stride is in bytes, or 0 if rows have no
   * padding. The rotation is the clockwise turn that makes the frame upright: 0, 90, 180 or 270 degrees.
   */
  public Frame(ByteBuffer pixels, int width, int height, int rowStride, Format format, int rotation) {
    this.pixels = Memory.slice(pixels, false);
    layout = new int[] {width, height, rowStride, format.ordinal(), rotation};
    long row = (long) width * format.bytes, stride = Math.max(row, rowStride), bytes = this.pixels.capacity();
    if (width < 1 || height < 1 || row > bytes || (bytes - row) / stride < height - 1) {
      throw new IllegalArgumentException(bytes + " bytes do not hold " + width + " by " + height + " pixels of "
          + format + " at a stride of " + stride);
    }
  }

  // These two are the arguments of run.c.

  static Buffer[] pixels(Frame... frames) {
    Buffer[] pixels = new Buffer[frames.length];
    for (int i = 0; i < frames.length; i++) pixels[i] = frames[i].pixels;
    return pixels;
  }

  static int[] layouts(Frame... frames) {
    int[] layouts = new int[LAYOUT_FIELDS * frames.length];
    for (int i = 0; i < frames.length; i++) {
      System.arraycopy(frames[i].layout, 0, layouts, LAYOUT_FIELDS * i, LAYOUT_FIELDS);
    }
    return layouts;
  }

  static Buffer classes(Frame[] frames, int[] classes) {
    if (classes.length != frames.length) {
      throw new IllegalArgumentException("there are " + frames.length + " frames, but " + classes.length + " classes");
    }
    return Memory.of(classes);
  }
}
