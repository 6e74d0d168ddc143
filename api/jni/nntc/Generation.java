package nntc;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;

/** A language model's tokenizer and text generation, as generate.h has them. Model.generation gives it. */
public final class Generation {
  public static final class Message {
    /** It is "system", "user" or "assistant". */
    public final String role;
    public final String content;

    public Message(String role, String content) {
      this.role = role;
      this.content = content;
    }
  }

  /** Get them from `defaults`, and change what you want. */
  public static final class Options {
    public long maxTokens;
    /** At 0 it takes the most probable token. */
    public double temperature;
    public long topK;
    public double topP;
    public double repetitionPenalty;
    public long seed;
    public List<String> stopStrings;
    public int[] stopTokens;
    public boolean ignoresEos;

    Options(Fields fields) {
      maxTokens = fields.integer("max_tokens");
      temperature = fields.real("temperature");
      topK = fields.integer("top_k");
      topP = fields.real("top_p");
      repetitionPenalty = fields.real("repetition_penalty");
      seed = fields.integer("seed");
      stopStrings =
          new ArrayList<>(Memory.strings(fields.address("stop_strings"), fields.integer("stop_string_count")));
      stopTokens = tokensOf(fields);
      ignoresEos = fields.flag("ignores_eos");
    }
  }

  public enum FinishReason { EOS, LENGTH, STOP_STRING, CALLBACK }

  public static final class Result extends Info {
    /** Null if the model has no tokenizer. */
    public final String text = fields.text("text");
    public final int[] tokens = tokensOf(fields);
    public final FinishReason finishReason = fields.choice("finish_reason", FinishReason.values());
    public final double promptSeconds = fields.real("prompt_seconds");
    public final double decodeSeconds = fields.real("decode_seconds");

    Result(Fields fields) {
      super(fields);
    }
  }

  private final Model model;

  Generation(Model model) {
    this.model = model;
  }

  public int[] tokenize(String text) {
    synchronized (model) {
      Fields result = new Fields();
      model.check(Native.tokenize(model.open(), Native.text(text), result));
      return tokensOf(result);
    }
  }

  /** Gives the chat in the model's template, up to where the assistant's next answer begins. */
  public int[] tokenizeChat(List<Message> messages) {
    Message[] fixed = messages.toArray(new Message[0]);
    String[] roles = new String[fixed.length], contents = new String[fixed.length];
    for (int i = 0; i < fixed.length; i++) {
      roles[i] = fixed[i].role;
      contents[i] = fixed[i].content;
    }
    synchronized (model) {
      Fields result = new Fields();
      model.check(Native.tokenizeChat(model.open(), Native.texts(roles), Native.texts(contents), result));
      return tokensOf(result);
    }
  }

  public String detokenize(int... tokens) {
    synchronized (model) {
      Fields result = new Fields();
      model.check(Native.detokenize(model.open(), Memory.of(tokens), tokens.length, result));
      return result.text("text");
    }
  }

  public Options defaults() {
    synchronized (model) {
      Fields result = new Fields();
      model.check(Native.generationDefaults(model.open(), result));
      return new Options(result);
    }
  }

  /**
   * Continues the prompt. The listener takes the next piece of the text after each token, which may be empty, and
   * returns false to stop. It may be null, and so may the options. Closing the model from another thread stops it too.
   */
  public Result generate(int[] prompt, Options options, Predicate<String> listener) {
    synchronized (model) {
      Options o = options == null ? defaults() : options;
      int[] stopTokens = o.stopTokens;
      try (Loan loan = new Loan()) {
        long callback = loan.use(model.relay, Callback.Role.LISTENER,
            piece -> !model.isClosing() && (listener == null || listener.test(piece.text("text"))) ? 1 : 0);
        Fields result = new Fields();
        model.check(Native.generate(model.open(), Memory.of(prompt), prompt.length, o.maxTokens, o.temperature, o.topK,
            o.topP, o.repetitionPenalty, o.seed, Native.texts(o.stopStrings.toArray(new String[0])),
            Memory.of(stopTokens), stopTokens.length, o.ignoresEos, callback, result));
        return new Result(result);
      }
    }
  }

  /** Adds to the plan a key-value cache for a prompt and answer of that many tokens. */
  public void plan(long tokens) {
    synchronized (model) {
      model.check(Native.planGeneration(model.open(), tokens));
    }
  }

  private static int[] tokensOf(Fields fields) {
    return Memory.ints(fields.address("tokens"), fields.integer("token_count"));
  }
}
