package nntc;

import java.io.IOException;
import java.util.Arrays;

/** Samples that an application makes as they are needed, in one array for each port. The arrays start as zeros. */
public final class Samples {
  /** It is asked in any order. Of the model's methods it may call only those that describe it, and convertFrame. */
  public interface Function {
    void make(long index, float[][] inputs, float[][] labels) throws IOException;
  }

  /** For samples that come only in sequence, or whose number is unknown. It may also read the model's weights. */
  public interface Generator {
    /** Returns true with the last sample of an epoch. */
    boolean next(float[][] inputs, float[][] labels) throws IOException;
  }

  private static final int A_SAMPLE = 1, THE_LAST_SAMPLE = 2;

  private final long model;
  private final Generator generator;
  private float[][] inputs = {}, labels = {};
  private long index;

  Samples(long model, Generator generator) {
    this.model = model;
    this.generator = generator;
  }

  Samples(long model, Function function) {
    this.model = model;
    generator = (inputs, labels) -> {
      function.make(index, inputs, labels);
      return false;
    };
  }

  long serve(Fields request) throws IOException {
    index = request.integer("index");
    inputs = zeros(inputs, Ports.INPUTS.sizes(model));
    labels = zeros(labels, Ports.LABELS.sizes(model));
    float[][] givenInputs = inputs.clone(), givenLabels = labels.clone();
    boolean isLast = generator.next(givenInputs, givenLabels);
    write(request.address("inputs"), inputs, givenInputs);
    write(request.address("labels"), labels, givenLabels);
    return isLast ? THE_LAST_SAMPLE : A_SAMPLE;
  }

  private static float[][] zeros(float[][] used, long[] sizes) {
    float[][] rows = Arrays.copyOf(used, sizes.length);
    for (int i = 0; i < rows.length; i++) {
      if (rows[i] == null || rows[i].length != sizes[i])
        rows[i] = new float[Math.toIntExact(sizes[i])];
      Arrays.fill(rows[i], 0);
    }
    return rows;
  }

  /** The application may have put arrays of its own in place of those that it was offered. */
  private static void write(long pointers, float[][] offered, float[][] given) {
    for (int i = 0; i < offered.length; i++) {
      if (given[i].length != offered[i].length) {
        throw new IllegalArgumentException("a sample has " + given[i].length + " floats, not " + offered[i].length);
      }
      Memory.write(Native.pointerAt(pointers, i), given[i]);
    }
  }
}
