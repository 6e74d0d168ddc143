import java.lang.reflect.Method;

/**
 * Runs the tests of the classes that it is given. They write to the working directory. It reports as GoogleTest does.
 */
public final class AllTests {
  public static void main(String[] classes) throws ClassNotFoundException {
    int status = 0;
    for (String name : classes) {
      for (Method test : Class.forName(name).getDeclaredMethods()) {
        if (test.getName().startsWith("test") && !passes(test))
          status = 1;
      }
    }
    System.exit(status);
  }

  private static boolean passes(Method test) {
    long start = System.currentTimeMillis();
    boolean passes = true;
    try {
      test.invoke(null);
    } catch (ReflectiveOperationException e) {
      e.getCause().printStackTrace(System.out);
      passes = false;
    }
    System.out.printf("%s java: %s (%d ms)%n", passes ? "[       OK ]" : "[  FAILED  ]", test.getName().substring(4),
        System.currentTimeMillis() - start);
    return passes;
  }
}
