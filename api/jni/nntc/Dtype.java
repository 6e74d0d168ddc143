package nntc;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.Objects;

/**
 * A dtype of the application's own, as dtype.h has it. Model.addDtype registers it.
 *
 * <p>Its methods run on several threads at once, and must not call a model. Their buffers are the library's memory, in
 * native byte order, and hold a run of whole blocks. Using one after the method has returned can crash the process.
 * Once a method has thrown, every call on the model or on its tensors fails, with that exception as the cause.
 */
public abstract class Dtype {
  final String name, quantizer;
  final int blockElements, blockBytes, minCode, maxCode;

  /** Its codes are the values themselves. */
  protected Dtype(String name, int blockElements, int blockBytes) {
    this(name, blockElements, blockBytes, null, 0, 0);
  }

  /** The quantizer is a registered one, or "affine". Its codes are whole numbers in that range. */
  protected Dtype(String name, int blockElements, int blockBytes, String quantizer, int minCode, int maxCode) {
    this.name = Objects.requireNonNull(name, "name");
    this.blockElements = blockElements;
    this.blockBytes = blockBytes;
    this.quantizer = quantizer;
    this.minCode = minCode;
    this.maxCode = maxCode;
  }

  /** Fills in all of the bytes. */
  protected abstract void encode(ByteBuffer bytes, FloatBuffer codes);

  /** Fills in all of the codes. */
  protected abstract void decode(FloatBuffer codes, ByteBuffer bytes);
}
