package android.os;

import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.IOException;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;

/** Stands in for the two methods of Android's class that the binding calls, on OpenJDK under Linux. */
public final class ParcelFileDescriptor {
  /** The binding closes their descriptors, so the collector must not. */
  private static final List<FileInputStream> detached = new ArrayList<>();

  private final FileInputStream stream;

  private ParcelFileDescriptor(FileInputStream stream) {
    this.stream = stream;
  }

  public static ParcelFileDescriptor dup(FileDescriptor original) throws IOException, ReflectiveOperationException {
    return new ParcelFileDescriptor(new FileInputStream("/proc/self/fd/" + numberOf(original)));
  }

  public int detachFd() throws IOException, ReflectiveOperationException {
    detached.add(stream);
    System.out.println("detached a descriptor");
    return numberOf(stream.getFD());
  }

  private static int numberOf(FileDescriptor descriptor) throws ReflectiveOperationException {
    Field number = FileDescriptor.class.getDeclaredField("fd");
    number.setAccessible(true);
    return number.getInt(descriptor);
  }
}
