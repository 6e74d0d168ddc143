/* The nntc command. It uses the library through its public headers alone. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "commands.h"

#define FOR_MODELS                                                                                                 \
  (BIT(OPTION_SET) | BIT(OPTION_SEED) | BIT(OPTION_THREADS) | BIT(OPTION_MEMORY_BUDGET) | BIT(OPTION_BATCH_SIZE) | \
   BIT(OPTION_JSON))
#define FOR_DATA (BIT(OPTION_DATA) | BIT(OPTION_LABELS) | BIT(OPTION_LOSS))
#define FOR_VALIDATING (BIT(OPTION_VALID_DATA) | BIT(OPTION_VALID_LABELS))
#define FOR_STEPS (BIT(OPTION_LOSS) | BIT(OPTION_OPTIMIZER) | BIT(OPTION_TRAIN))
#define FOR_LOADING (BIT(OPTION_LOAD) | BIT(OPTION_LOAD_PARTIAL))
#define FOR_INTEGERS (BIT(OPTION_ACTIVATIONS) | BIT(OPTION_FLOAT_ISLANDS))
#define FOR_GENERATING                                                                                             \
  (BIT(OPTION_PROMPT) | BIT(OPTION_CHAT) | BIT(OPTION_SYSTEM) | BIT(OPTION_MAX_TOKENS) | BIT(OPTION_TEMPERATURE) | \
   BIT(OPTION_TOP_K) | BIT(OPTION_TOP_P) | BIT(OPTION_REPETITION_PENALTY) | BIT(OPTION_STOP) | BIT(OPTION_IGNORE_EOS))
#define FOR_SAVING (BIT(OPTION_SAVE) | BIT(OPTION_MERGE_LORA))

static const command commands[] = {
    {"train", "MODEL", "Train on [train_set] or --data",
     "It evaluates [valid_set] after each epoch and [test_set] at the end, if there are any.\n"
     "Ctrl-C stops after the current step and saves, to W.interrupted if W exists.",
     FOR_MODELS | FOR_LOADING | FOR_INTEGERS | FOR_SAVING | BIT(OPTION_SAVE_DTYPE) | BIT(OPTION_SAVE_TRAINED_ONLY) |
         BIT(OPTION_STEPS) | BIT(OPTION_HISTORY) | BIT(OPTION_SVG) | BIT(OPTION_CHECKPOINT) |
         BIT(OPTION_CHECKPOINT_EVERY) | BIT(OPTION_RESUME) | FOR_DATA | FOR_VALIDATING | BIT(OPTION_OPTIMIZER) |
         BIT(OPTION_TRAIN) | BIT(OPTION_LEARNING_RATE) | BIT(OPTION_EPOCHS),
     0, run_train, .loss = NEEDS_LOSS},
    {"eval", "MODEL", "Measure loss and accuracy",
     "It uses --data or [test_set], or else [valid_set]. For a classifier it shows each class's accuracy and the "
     "confusion "
     "matrix.",
     FOR_MODELS | FOR_LOADING | FOR_DATA, 0, run_eval, .needs_weights = true, .tests = true, .loss = NEEDS_LOSS},
    {"predict", "MODEL", "Run the model on samples from a file",
     "The samples are an array (.npy, FILE.npz:NAME or IDX), a table (.csv), an image, a sound file,\n"
     "a folder of images or sounds, or rows of text (.jsonl).\n"
     "It prints each one's class and outputs as CSV, or writes float32 arrays. A classifier gives probabilities.",
     FOR_MODELS | FOR_LOADING | BIT(OPTION_INPUT) | BIT(OPTION_OUTPUT), BIT(OPTION_INPUT), run_predict,
     .needs_weights = true},
    {"generate", "MODEL", "Continue a text, or answer a message, with a language model",
     "It prints the text as it comes. The model's generation_config.json replaces the defaults; without one, it\n"
     "takes the most probable token each time.",
     (FOR_MODELS & ~BIT(OPTION_BATCH_SIZE)) | FOR_LOADING | FOR_GENERATING, BIT(OPTION_PROMPT), run_generate,
     .needs_weights = true, .loss = ANY_LOSS},
    {"plan", "MODEL", "Show the layers and the memory that they will take", "It needs no data and allocates no pool.",
     FOR_MODELS | FOR_INTEGERS | BIT(OPTION_INFERENCE) | BIT(OPTION_CURVE) | BIT(OPTION_SVG) | FOR_STEPS |
         BIT(OPTION_ALL),
     0, run_plan, .loss = ANY_LOSS},
    {"bench", "MODEL", "Time whole steps on synthetic data", "It reports the median, after a warm-up.",
     FOR_MODELS | FOR_LOADING | BIT(OPTION_INFERENCE) | BIT(OPTION_SECONDS) | BIT(OPTION_PROFILE) | FOR_STEPS, 0,
     run_bench, .loss = ANY_LOSS},
    {"quantize", "MODEL", "Convert a weight file to another dtype, or to an integer model",
     "It streams from file to file, and reports each tensor's size and error. Given a [test_set] or\n"
     "[valid_set], it also evaluates both files.\n"
     "Given [train_set] or --input, which need no labels, weights of fewer than 8 bits get the codes that keep\n"
     "each layer's output (GPTQ). With --activations it calibrates on those samples instead, and the result runs\n"
     "in integers when it is loaded. It lists the tensors that it keeps in 16 bits or in floats.\n"
     "T is fp32, fp16, bf16, qint16, qint8, qint4, uint16, uint8, uint4, q8_0, q6_k, q5_k, q5_1, q5_0, q4_k,\n"
     "q4_1, q4_0 or bcq1 to bcq4.\n"
     "Scales are per output channel, unless T ends in :tensor, :axis<N> or :group<N>, as in qint4:group32.",
     FOR_MODELS | FOR_SAVING | BIT(OPTION_LOAD) | BIT(OPTION_DTYPE) | BIT(OPTION_NO_EVAL) | FOR_INTEGERS |
         BIT(OPTION_CALIBRATION) | BIT(OPTION_CALIBRATION_SAMPLES) | BIT(OPTION_INPUT) | BIT(OPTION_UNIFORM) |
         BIT(OPTION_ROUND_TO_NEAREST) | BIT(OPTION_FORCE) | FOR_DATA | FOR_VALIDATING | BIT(OPTION_ALL),
     BIT(OPTION_SAVE), run_quantize, .needs_weights = true},
    {"export", "MODEL", "Write the whole model as one file, for an app or for other runtimes",
     "X.safetensors is a bundle: the graph, weights, preprocessing, class names and tokenizer. It serves as a MODEL.\n"
     "X.onnx has a free batch size and length, merged adapters and the preprocessing. An integer model becomes QDQ.",
     FOR_MODELS | FOR_LOADING | BIT(OPTION_EXPORT_PATH) | BIT(OPTION_FORMAT) | BIT(OPTION_DTYPE) |
         BIT(OPTION_MERGE_LORA) | FOR_STEPS,
     BIT(OPTION_EXPORT_PATH), run_export, .needs_weights = true},
    {"inspect", "W", "List the tensors of a weight file", "It also verifies the file's structure and checksum.",
     BIT(OPTION_JSON), 0, run_inspect},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_overview(FILE *stream) {
  fputs("Train and run neural networks from INI or ONNX files.\n\nUsage: nntc COMMAND FILE [OPTIONS]\n\nCommands:\n",
        stream);
  for (int i = 0; i < COMMAND_COUNT; i++) {
    fprintf(stream, "  %-8s %-10s %s\n", commands[i].name, commands[i].operand, commands[i].summary);
  }
  fputs(
      "\nExamples:\n"
      "  nntc train model.ini --set Model.epochs=3 --save weights.safetensors\n"
      "  nntc train model.onnx --data x.npy --labels y.npy --epochs 3 --save weights.safetensors\n"
      "\nEnvironment:\n"
      "  NNTC_ISA=portable|avx2|avx512|neon  Caps the instruction set\n"
      "  NNTC_GEMM=builtin|openblas          Forces a backend for matrix products\n"
      "  TMPDIR                              Holds unpacked datasets and other temporary files\n"
      "\n'nntc COMMAND --help' lists a command's options, and 'nntc --version' prints the version.\n"
      "Exit status: 0 done, 1 a bad file or a failed run, 2 bad usage.\n",
      stream);
}

static int check_and_run(const command *cmd, const arguments *args) {
  if (cmd->needs_weights && !has_option(args, OPTION_LOAD) && lacks_own_weights(args)) {
    return usage_error(cmd, "%s needs --load W", cmd->name);
  }
  return cmd->run(args);
}

static int run_command(const command *cmd, int count, char **words) {
  arguments args;
  int status = parse_arguments(cmd, count, words, &args);
  if (args.wants_help) print_command_help(cmd);
  if (status == EXIT_DONE && !args.wants_help) status = check_and_run(cmd, &args);
  release_arguments(&args);
  return status;
}

static int dispatch(int count, char **words) {
  if (count == 0) {
    print_overview(stderr);
    return EXIT_USAGE;
  }
  const bool help = strcmp(words[0], "help") == 0 || strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0;
  if (help && count == 1) {
    print_overview(stdout);
    return EXIT_DONE;
  }
  if (strcmp(words[0], "--version") == 0) {
    printf("nntc %s\n", nntc_version());
    return EXIT_DONE;
  }
  for (int i = 0; i < COMMAND_COUNT; i++) {
    if (strcmp(words[help], commands[i].name) != 0) continue;
    if (!help) return run_command(&commands[i], count, words);
    print_command_help(&commands[i]);
    return EXIT_DONE;
  }
  print_error("there is no command '%s'\nTry 'nntc --help'.", words[help]);
  return EXIT_USAGE;
}

int main(int argc, char **argv) {
  signal(SIGXFSZ, SIG_IGN); /* A file-size limit then fails the write, which cleans up after itself. */
  const int status = dispatch(argc - 1, argv + 1);
  if (fflush(stdout) == 0 && !ferror(stdout)) return status;
  print_error("cannot write the output: %s", strerror(errno));
  return EXIT_FAILED;
}
