#include "options.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "print.h"
#include "support.h"

static bool is_count(const char *text) { return *text && strlen(text) <= 19 && !text[strspn(text, "0123456789")]; }
static bool is_positive_count(const char *text) { return is_count(text) && strtod(text, NULL) >= 1; }
static bool is_thread_count(const char *text) {
  return is_count(text) && strtod(text, NULL) >= 1 && strtod(text, NULL) <= 64;
}
static bool is_setting(const char *text) { return setting_dot(text) != NULL; }

static bool is_amount(const char *text) {
  char *end;
  const double amount = strtod(text, &end);
  return !*end && amount >= 0 && amount < 1e6;
}

static bool is_positive_amount(const char *text) { return is_amount(text) && strtod(text, NULL) > 0; }
static bool is_share(const char *text) { return is_positive_amount(text) && strtod(text, NULL) <= 1; }

static bool is_dtype(const char *text) {
  nntc_tensor *probe;
  const nntc_status status = nntc_tensor_create(NULL, text, &(nntc_shape){4, {1, 1, 1, 1}}, NNTC_ROW_MAJOR, &probe);
  nntc_tensor_destroy(probe);
  return status == NNTC_OK;
}

static const char dtypes[] = "a dtype, as 'nntc quantize --help' lists them";

static bool is_activation_dtype(const char *text) {
  return strcasecmp(text, "qint8") == 0 || strcasecmp(text, "uint8") == 0 || strcasecmp(text, "qint16") == 0;
}

int calibration_named(const char *name) {
  static const char *const names[] = {[NNTC_CALIBRATE_ROBUST] = "robust",
                                      [NNTC_CALIBRATE_MIN_MAX] = "min-max",
                                      [NNTC_CALIBRATE_PERCENTILE] = "percentile",
                                      [NNTC_CALIBRATE_LEAST_ERROR] = "least-error"};
  int which = NNTC_CALIBRATE_MIN_MAX;
  while (which >= 0 && strcmp(name, names[which]) != 0) which--;
  return which;
}

static bool is_calibration(const char *text) { return calibration_named(text) >= 0; }
static bool is_sample_count(const char *text) { return is_count(text) && strtod(text, NULL) >= 1 && strlen(text) < 16; }

static bool is_size(const char *text) {
  static const char *const units[] = {"", "B", "kB", "MB", "GB", "KiB", "MiB", "GiB"};
  char *unit;
  const bool positive = strtod(text, &unit) > 0 && strchr(".0123456789", *text);
  for (size_t i = 0; positive && i < sizeof units / sizeof *units; i++) {
    if (strcasecmp(unit + strspn(unit, " "), units[i]) == 0) return true;
  }
  return false;
}

static const struct {
  const char *name, *value, *help;
  bool (*is_valid)(const char *text);
  const char *expected;
} options[OPTION_COUNT] = {
    [OPTION_DATA] = {"--data", "X",
                     .help =
                         "The samples: an array for each input, a table, or a folder with a subfolder for each class."},
    [OPTION_LABELS] = {"--labels", "Y", .help = "The labels of those arrays."},
    [OPTION_VALID_DATA] = {"--valid-data", "X", .help = "Samples to validate on, like --data."},
    [OPTION_VALID_LABELS] = {"--valid-labels", "Y", .help = "Their labels."},
    [OPTION_LOSS] = {"--loss", "L", .help = "cross, mse, l1, huber or kld. Default for an ONNX file: cross."},
    [OPTION_OPTIMIZER] = {"--optimizer", "O", .help = "Such as adam, adamw or sgd. Default for an ONNX file: adam."},
    [OPTION_LEARNING_RATE] = {"--learning-rate", "R", .help = "Default for adam: 0.001."},
    [OPTION_EPOCHS] = {"--epochs", "N", "Default: 1.", is_count, "a whole number"},
    [OPTION_BATCH_SIZE] = {"--batch-size", "N", "Default for an ONNX file: " NNTC_IMPORTED_BATCH_SIZE ".",
                           is_positive_count, "a whole number above 0"},
    [OPTION_TRAIN] = {"--train", "PATTERNS", .help = "Train only the weights that match, such as 'fc.*,layer4.*'."},
    [OPTION_LOAD] = {"--load", "W", .help = "Read weights. Repeat it for a base, then what was trained on it."},
    [OPTION_LOAD_PARTIAL] = {"--load-partial", .help = "Accept missing weights or mismatched shapes, and list them."},
    [OPTION_SAVE] = {"--save", "W", .help = "Write the weights, as safetensors."},
    [OPTION_SAVE_DTYPE] = {"--save-dtype", "T", "Quantize matrices and filters as they are saved, such as to qint8.",
                           is_dtype, dtypes},
    [OPTION_DTYPE] = {"--dtype", "T", "The dtype of matrices and filters whose layer has no save_dtype.", is_dtype,
                      dtypes},
    [OPTION_ACTIVATIONS] = {"--activations", "A", "Make an integer model, with qint8, uint8 or qint16 activations.",
                            is_activation_dtype, "qint8, uint8 or qint16"},
    [OPTION_FLOAT_ISLANDS] = {"--float-islands",
                              .help = "Let ops with no integer kernel run in floats, and list them."},
    [OPTION_CALIBRATION] = {"--calibration", "M",
                            "How ranges are chosen: robust (default), min-max, percentile or least-error.",
                            is_calibration, "robust, min-max, percentile or least-error"},
    [OPTION_CALIBRATION_SAMPLES] = {"--calibration-samples", "N",
                                    "How many samples to calibrate on. Default: up to 1024, and extreme ones.",
                                    is_sample_count, "a whole number above 0"},
    [OPTION_ROUND_TO_NEAREST] = {"--round-to-nearest", .help = "Round each weight by itself, without [train_set]."},
    [OPTION_UNIFORM] = {"--uniform", .help = "Keep no tensor in 16 bits or in floats, whatever that costs."},
    [OPTION_FORCE] = {"--force", .help = "Save the integer model even if it is far worse than the float one."},
    [OPTION_MERGE_LORA] = {"--merge-lora", .help = "Add LoRA adapters into their weights in that file."},
    [OPTION_SAVE_TRAINED_ONLY] = {"--save-trained-only", .help = "Leave frozen weights out of that file."},
    [OPTION_NO_EVAL] = {"--no-eval", .help = "Only convert, even if there is a dataset to evaluate on."},
    [OPTION_STEPS] = {"--steps", "N", "Stop once N optimizer steps are taken, counting those before a resume.",
                      is_count, "a whole number"},
    [OPTION_CHECKPOINT] = {"--checkpoint", "C", .help = "Save a checkpoint after each epoch, and when training stops."},
    [OPTION_CHECKPOINT_EVERY] = {"--checkpoint-every", "N", "Also save it after every N steps.", is_positive_count,
                                 "a whole number above 0"},
    [OPTION_RESUME] = {"--resume", "C", .help = "Resume training from a checkpoint."},
    [OPTION_HISTORY] = {"--history", "H.csv", .help = "Write a row of losses and accuracy for each epoch."},
    [OPTION_INPUT] = {"--input", "X", .help = "The samples. Repeat it for each input of the model."},
    [OPTION_OUTPUT] = {"--output", "Y.npy", .help = "Write the results here instead. Repeat it for each output."},
    [OPTION_EXPORT_PATH] = {"--output", "X", .help = "The file to write."},
    [OPTION_FORMAT] = {"--format", "F",
                       .help = "safetensors, onnx, or peft for a folder of the LoRA adapters. Default: by the ending."},
    [OPTION_PROMPT] = {"--prompt", "TEXT", .help = "The text to continue."},
    [OPTION_CHAT] = {"--chat", .help = "Answer the prompt as a user's message, in the model's chat template."},
    [OPTION_SYSTEM] = {"--system", "TEXT", .help = "The system message of that chat."},
    [OPTION_MAX_TOKENS] = {"--max-tokens", "N", "Stop after this many tokens. Default: 256.", is_sample_count,
                           "a whole number above 0"},
    [OPTION_TEMPERATURE] = {"--temperature", "T", "0 takes the most probable token; above that, it samples.", is_amount,
                            "a number from 0 up"},
    [OPTION_TOP_K] = {"--top-k", "K", "Sample among the K most probable tokens, or all for 0. Default: 50.", is_count,
                      "a whole number"},
    [OPTION_TOP_P] = {"--top-p", "P", "Then among the fewest that hold this share of the probability.", is_share,
                      "a number above 0, up to 1"},
    [OPTION_REPETITION_PENALTY] = {"--repetition-penalty", "R", "Above 1, tokens that have occurred are less probable.",
                                   is_positive_amount, "a number above 0"},
    [OPTION_STOP] = {"--stop", "TEXT", .help = "End the text before this. Repeatable."},
    [OPTION_IGNORE_EOS] = {"--ignore-eos", .help = "Go on past the end-of-sequence token, as for timing."},
    [OPTION_INFERENCE] = {"--inference", .help = "The forward pass alone, rather than a training step."},
    [OPTION_CURVE] = {"--curve",
                      .help = "Show the estimated time of a step for each memory budget, down to the minimum."},
    [OPTION_SVG] = {"--svg", "FILE", .help = "Plot the loss in train, and the buffers or the --curve in plan."},
    [OPTION_SECONDS] = {"--seconds", "S", "How long to measure. Default: 2.", is_positive_amount, "a number above 0"},
    [OPTION_PROFILE] = {"--profile",
                        .help = "Show the time, GFLOP/s and GB/s of each op, and this machine's roofline."},
    [OPTION_ALL] = {"--all", .help = "List every layer and tensor of a large imported network, not a summary."},
    [OPTION_SET] = {"--set", "SECTION.KEY=VALUE", "Set or replace a key of the INI file. Repeatable.", is_setting,
                    "SECTION.KEY=VALUE"},
    [OPTION_SEED] = {"--seed", "N", "Seed of the initial weights, shuffling, dropout and sampling. Default: 0.",
                     is_count, "a whole number"},
    [OPTION_THREADS] = {"--threads", "N", "Default: one for each big core, up to 8.", is_thread_count,
                        "a number from 1 to 64"},
    [OPTION_MEMORY_BUDGET] = {"--memory-budget", "SIZE", "Fit the pool into this, such as 64MiB, or refuse the model.",
                              is_size, "a size such as 64MiB, 1.5GB or 1000000"},
    [OPTION_JSON] = {"--json", .help = "Print the result as one JSON object."},
};

const char *setting_dot(const char *setting) {
  const char *equals = strchr(setting, '='), *dot = NULL;
  for (const char *at = setting; equals && at < equals; at++) dot = *at == '.' ? at : dot;
  return dot && dot > setting && dot + 1 < equals ? dot : NULL;
}

double option_number(const arguments *args, option which, double fallback) {
  return has_option(args, which) ? strtod(option_text(args, which), NULL) : fallback;
}

int usage_error(const command *cmd, const char *format, ...) {
  va_list rest;
  va_start(rest, format);
  fputs("nntc: ", stderr);
  vfprintf(stderr, format, rest);
  va_end(rest);
  fprintf(stderr, "\nTry 'nntc %s --help'.\n", cmd->name);
  return EXIT_USAGE;
}

static bool is_same_file(const char *first, const char *second) {
  struct stat a, b;
  return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Returns the name within the folder. */
static const char *split_path(const char *path, char folder[PATH_MAX]) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  snprintf(folder, PATH_MAX, "%.*s.", (int)(name - path), path);
  return name;
}

/* Whether the file that one option writes is one that another names, under any name and even if it does not exist. */
static bool overwrites(const arguments *args, option writer, option other) {
  const char *path = option_text(args, writer);
  if (!path) return false;
  char folder[PATH_MAX], other_folder[PATH_MAX];
  const char *name = split_path(path, folder);
  for (size_t i = 0; i < args->of[other].count; i++) {
    const char *other_path = args->of[other].items[i];
    if (strcmp(path, other_path) == 0 || is_same_file(path, other_path)) return true;
    if (strcmp(name, split_path(other_path, other_folder)) == 0 && is_same_file(folder, other_folder)) return true;
  }
  return false;
}

static int check_conflicts(const command *cmd, const arguments *args) {
  static const option outputs[] = {OPTION_HISTORY, OPTION_SVG, OPTION_CHECKPOINT, OPTION_SAVE};
  const size_t count = sizeof outputs / sizeof *outputs;
  if (has_option(args, OPTION_ACTIVATIONS) && has_option(args, OPTION_MERGE_LORA)) {
    return usage_error(cmd, "--merge-lora changes the model, so do that first, and --activations on its result");
  }
  for (size_t i = 0; i < count; i++) {
    for (size_t j = i + 1; j < count; j++) {
      if (!overwrites(args, outputs[i], outputs[j])) continue;
      return usage_error(cmd, "%s and %s name the same file", options[outputs[i]].name, options[outputs[j]].name);
    }
  }
  return EXIT_DONE;
}

static int check_required(const command *cmd, const arguments *args) {
  static const option needs[][2] = {{OPTION_CHECKPOINT_EVERY, OPTION_CHECKPOINT},
                                    {OPTION_LOAD_PARTIAL, OPTION_LOAD},
                                    {OPTION_SYSTEM, OPTION_CHAT},
                                    {OPTION_LABELS, OPTION_DATA},
                                    {OPTION_VALID_LABELS, OPTION_VALID_DATA},
                                    {OPTION_SAVE_TRAINED_ONLY, OPTION_SAVE},
                                    {OPTION_MERGE_LORA, OPTION_SAVE},
                                    {OPTION_FLOAT_ISLANDS, OPTION_ACTIVATIONS},
                                    {OPTION_CALIBRATION, OPTION_ACTIVATIONS},
                                    {OPTION_UNIFORM, OPTION_ACTIVATIONS},
                                    {OPTION_FORCE, OPTION_ACTIVATIONS}};
  if (!args->file) return usage_error(cmd, "%s needs %s", cmd->name, cmd->operand);
  for (option which = 0; which < OPTION_COUNT; which++) {
    if (!(cmd->required & BIT(which)) || has_option(args, which)) continue;
    return usage_error(cmd, "%s needs %s %s", cmd->name, options[which].name, options[which].value);
  }
  for (size_t i = 0; i < sizeof needs / sizeof *needs; i++) {
    const bool applies = has_option(args, needs[i][0]) && (cmd->accepted & BIT(needs[i][1]));
    if (!applies || has_option(args, needs[i][1])) continue;
    return usage_error(cmd, "%s needs %s", options[needs[i][0]].name, options[needs[i][1]].name);
  }
  if ((cmd->accepted & BIT(OPTION_CALIBRATION)) && !has_option(args, OPTION_ACTIVATIONS)) {
    if (!has_option(args, OPTION_DTYPE)) return usage_error(cmd, "%s needs --dtype T or --activations A", cmd->name);
  }
  static const option calibrating[] = {OPTION_ACTIVATIONS, OPTION_INPUT, OPTION_CALIBRATION_SAMPLES};
  for (size_t i = 0; i < sizeof calibrating / sizeof *calibrating; i++) {
    if (!has_option(args, OPTION_ROUND_TO_NEAREST) || !has_option(args, calibrating[i])) continue;
    return usage_error(cmd, "--round-to-nearest excludes %s", options[calibrating[i]].name);
  }
  return EXIT_DONE;
}

/* What getopt_long returns for an operand, and for the first of our options. */
enum { OPERAND = 1, FIRST_OPTION = 256 };

static int add_operand(const command *cmd, const char *word, arguments *args) {
  if (args->file)
    return usage_error(cmd, "%s takes one file, but was given '%s' and '%s'", cmd->name, args->file, word);
  args->file = word;
  return EXIT_DONE;
}

static int missing_value(const command *cmd, option which) {
  return usage_error(cmd, "%s needs a value: %s", options[which].name, options[which].value);
}

/* `last_word` is the last one that getopt_long consumed. */
static int add_option(const command *cmd, option which, const char *last_word, arguments *args) {
  const char *value = options[which].value ? optarg : NULL;
  /* In "--save --json" the value was forgotten, but getopt_long takes the next option for it. */
  if (value && (!*value || (value == last_word && strncmp(value, "--", 2) == 0))) return missing_value(cmd, which);
  if (value && options[which].is_valid && !options[which].is_valid(value)) {
    return usage_error(cmd, "%s needs %s, not '%s'", options[which].name, options[which].expected, value);
  }
  args->of[which].items[args->of[which].count++] = value;
  return EXIT_DONE;
}

static int apply_getopt_result(const command *cmd, int code, const char *last_word, arguments *args) {
  if (code >= FIRST_OPTION) return add_option(cmd, code - FIRST_OPTION, last_word, args);
  if (code == OPERAND) return add_operand(cmd, optarg, args);
  if (code == ':') return missing_value(cmd, optopt - FIRST_OPTION);
  const int name_length = (int)strcspn(last_word, "=");
  if (optopt >= FIRST_OPTION || optopt == 'h') return usage_error(cmd, "%.*s takes no value", name_length, last_word);
  if (optopt) return usage_error(cmd, "%s has no option -%c; options start with two dashes", cmd->name, optopt);
  return usage_error(cmd, "%s has no option %.*s", cmd->name, name_length, last_word);
}

int parse_arguments(const command *cmd, int count, char **words, arguments *args) {
  *args = (arguments){cmd};
  struct option accepted[OPTION_COUNT + 2] = {{"help", no_argument, NULL, 'h'}};
  for (int which = 0, row = 1; which < OPTION_COUNT; which++) {
    args->of[which].items = allocate_or_exit((size_t)count, sizeof(char *));
    if (!(cmd->accepted & BIT(which))) continue;
    accepted[row++] =
        (struct option){options[which].name + strlen("--"), options[which].value ? required_argument : no_argument,
                        NULL, FIRST_OPTION + which};
  }

  /* "-" returns operands in order, whatever POSIXLY_CORRECT says, and ":" leaves the messages to us. */
  for (int code; (code = getopt_long(count, words, "-:h", accepted, NULL)) != -1;) {
    if (code == 'h') {
      args->wants_help = true;
      return EXIT_DONE;
    }
    if (apply_getopt_result(cmd, code, words[optind - 1], args) != EXIT_DONE) return EXIT_USAGE;
  }
  for (int after_dashes = optind; after_dashes < count; after_dashes++) {
    if (add_operand(cmd, words[after_dashes], args) != EXIT_DONE) return EXIT_USAGE;
  }
  if (check_required(cmd, args) != EXIT_DONE) return EXIT_USAGE;
  return check_conflicts(cmd, args);
}

void release_arguments(arguments *args) {
  for (int which = 0; which < OPTION_COUNT; which++) free(args->of[which].items);
}

static const char *placeholder(int which) { return options[which].value ? options[which].value : ""; }

void print_command_help(const command *cmd) {
  printf("Usage: nntc %s %s", cmd->name, cmd->operand);
  for (int which = 0; which < OPTION_COUNT; which++) {
    if (cmd->required & BIT(which)) printf(" %s %s", options[which].name, placeholder(which));
  }
  printf(" [OPTIONS]\n\n%s.\n%s\n\nOptions:\n", cmd->summary, cmd->details);
  for (int which = 0; which < OPTION_COUNT; which++) {
    if (!(cmd->accepted & BIT(which))) continue;
    const int width = 24 - (int)strlen(options[which].name);
    printf("  %s %-*s %s\n", options[which].name, width, placeholder(which), options[which].help);
  }
}
