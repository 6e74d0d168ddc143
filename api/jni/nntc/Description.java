package nntc;

import java.util.List;

/** A model's sections and keys, as description.h has them. Model.description gives it, and Model.set changes a key. */
public final class Description {
  public enum Kind { LAYER, MODEL, OPTIMIZER, SCHEDULER, DATASET }

  public static final class Section extends Info {
    public final String name = fields.text("name");
    public final Kind kind = fields.choice("kind", Kind.values());
    public final String file = fields.text("file");
    /** It is 0 if a call made it, not a file. */
    public final long line = fields.integer("line");

    Section(Fields fields) {
      super(fields);
    }
  }

  public static final class Key extends Info {
    public final String key = fields.text("key");
    public final String value = fields.text("value");
    public final long line = fields.integer("line");

    Key(Fields fields) {
      super(fields);
    }
  }

  public static final class KeyNames extends Info {
    public final String name = fields.text("name");
    /** Null if the key has no second name. */
    public final String alias = fields.text("alias");

    KeyNames(Fields fields) {
      super(fields);
    }
  }

  private final Model model;

  Description(Model model) {
    this.model = model;
  }

  public static Kind kindOf(String section) {
    return Kind.values()[Native.sectionKindOf(Native.text(section))];
  }

  public List<Section> sections() {
    synchronized (model) {
      return Fields.list((i, result) -> Native.section(model.open(), i, result), Section::new);
    }
  }

  public List<Key> keys(String section) {
    synchronized (model) {
      return Fields.list((i, result) -> Native.key(model.open(), Native.text(section), i, result), Key::new);
    }
  }

  /** The value as it was given, or null. */
  public String get(String section, String key) {
    synchronized (model) {
      return Native.string(Native.get(model.open(), Native.text(section), Native.text(key)));
    }
  }

  /** Before compiling, splices in the backbones and replaces NNTrainer's older sections and keys. */
  public void expand() {
    synchronized (model) {
      model.check(Native.expand(model.open()));
    }
  }

  /** It refuses a generator's section, since a generator serves one model. */
  public void copySection(String name, Model from, String fromName) {
    NativeModel.withBoth(from, model, () -> {
      if ("generator".equalsIgnoreCase(
              Native.string(Native.get(from.open(), Native.text(fromName), Native.text("type"))))) {
        throw new IllegalArgumentException("[" + fromName + "] has a generator; give it to setGenerator instead");
      }
      model.check(Native.copySection(model.open(), Native.text(name), from.open(), Native.text(fromName)));
    });
  }

  public void writeIni(String path) {
    synchronized (model) {
      model.check(Native.writeIni(model.open(), Native.text(path)));
    }
  }

  /** Checks one value on its own. Layers, optimizers and schedulers need their type. */
  public KeyNames checkKey(Kind kind, String type, String key, String value) {
    synchronized (model) {
      Fields result = new Fields();
      model.check(Native.checkKey(
          model.context(), kind.ordinal(), Native.text(type), Native.text(key), Native.text(value), result));
      return new KeyNames(result);
    }
  }

  /** Whether a layer of that type needs no input. */
  public boolean isSourceLayerType(String type) {
    synchronized (model) {
      return Native.layerTypeIsSource(model.context(), Native.text(type));
    }
  }
}
