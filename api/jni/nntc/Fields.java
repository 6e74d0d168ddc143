package nntc;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.function.Function;

/** The members of a C struct, the results of a call or the arguments of a callback, by their names in C. */
final class Fields {
  /** A C function that lists structs. It returns false past the last. */
  interface Getter {
    boolean get(int index, Fields result);
  }

  private final Map<String, Object> values = new LinkedHashMap<>();
  private final Map<String, Long> addresses = new HashMap<>();

  static <T> List<T> list(Getter getter, Function<Fields, T> make) {
    List<T> all = new ArrayList<>();
    for (Fields next; getter.get(all.size(), next = new Fields());) all.add(make.apply(next));
    return all;
  }

  // C calls these five by name.

  void putInteger(String name, long value) {
    values.put(name, value);
  }

  void putReal(String name, double value) {
    values.put(name, value);
  }

  void putText(String name, byte[] value) {
    values.put(name, Native.string(value));
  }

  void putIntegers(String name, long[] value) {
    values.put(name, value);
  }

  void putAddress(String name, long value) {
    addresses.put(name, value);
  }

  long integer(String name) {
    return (Long) values.get(name);
  }

  boolean flag(String name) {
    return integer(name) != 0;
  }

  double real(String name) {
    return (Double) values.get(name);
  }

  String text(String name) {
    return (String) values.get(name);
  }

  long[] integers(String name) {
    return (long[]) values.get(name);
  }

  long address(String name) {
    return addresses.get(name);
  }

  /** Each enum of the binding has the order of C's. */
  <T> T choice(String name, T[] constants) {
    return constants[(int) integer(name)];
  }

  @Override
  public String toString() {
    StringJoiner text = new StringJoiner(", ", "{", "}");
    values.forEach((name, v) -> text.add(name + "=" + (v instanceof long[] ? Arrays.toString((long[]) v) : v)));
    return text.toString();
  }
}
