import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import nntc.Generation;
import nntc.Generation.FinishReason;
import nntc.Model;
import nntc.Model.Mode;

/** Generating text, with a model in which each letter leads to the next. */
final class GenerationTest extends Checks {
  static final int VOCABULARY = 302, END_OF_MESSAGE = 301;

  static Model speller() {
    Model model = described("[Model] max_length=64 batch_size=1 threads=1 [next] type=embedding input_shape=1:1:length "
        + "in_dim=302 out_dim=302 [train_set] type=text path=absent.jsonl chat_template=chatml");
    model.set("train_set", "tokenizer", CHECKOUT.resolve("test/nntrainer-c/data/tokenizers/qwen.json").toString());
    model.compile(Mode.INFERENCE);
    int[] ids = "\nabc".chars().map(letter -> model.generation().tokenize(Character.toString(letter))[0]).toArray();
    FloatBuffer table = Model.floats(VOCABULARY * VOCABULARY);
    for (int i = 0; i < 4; i++) table.put(ids[i] * VOCABULARY + (i < 3 ? ids[i + 1] : END_OF_MESSAGE), 100);
    model.setWeight("next.weight", table);
    return model;
  }

  static void testAChatIsAnsweredPieceByPiece() {
    try (Model model = speller()) {
      Generation generation = model.generation();
      generation.plan(64);
      int[] prompt = generation.tokenizeChat(List.of(new Generation.Message("user", "\ud83d\ude00")));
      expect(generation.detokenize(prompt).contains("user\n\ud83d\ude00<|im_end|>"));
      List<String> pieces = new ArrayList<>();
      Generation.Result answer = generation.generate(prompt, null, pieces::add);
      equal(List.of(pieces, answer.text, answer.finishReason),
          List.of(List.of("a", "b", "c", ""), "abc", FinishReason.EOS));
      equal(answer.tokens[3], END_OF_MESSAGE);
      equal(generation.generate(prompt, null, piece -> false).finishReason, FinishReason.CALLBACK);
      fails(ArithmeticException.class, "",
          () -> generation.generate(prompt, null, piece -> 1 / (piece.length() - 1) > 0));
    }
  }

  static void testOptionsShapeTheAnswer() {
    try (Model model = speller()) {
      Generation generation = model.generation();
      Generation.Options options = generation.defaults();
      options.stopStrings.add("bc");
      equal(generation.generate(generation.tokenize("\n"), options, null).text, "a");
      options.stopTokens = generation.tokenize("c");
      equal(generation.generate(generation.tokenize("b"), options, null).tokens, options.stopTokens);
      options.stopTokens = new int[0];
      options.maxTokens = 8;
      options.temperature = 1;
      options.ignoresEos = true;
      int[][] samples = new int[3][];
      for (int i = 0; i < 3; i++) {
        options.seed = i / 2;
        samples[i] = generation.generate(generation.tokenize("z"), options, null).tokens;
      }
      expect(samples[0].length == 8 && Arrays.equals(samples[0], samples[1]) && !Arrays.equals(samples[0], samples[2]));
    }
  }
}
