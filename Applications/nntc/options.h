/* The command line. */
#ifndef NNTC_COMMAND_OPTIONS_H
#define NNTC_COMMAND_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

typedef enum {
  OPTION_DATA,
  OPTION_LABELS,
  OPTION_VALID_DATA,
  OPTION_VALID_LABELS,
  OPTION_LOSS,
  OPTION_OPTIMIZER,
  OPTION_LEARNING_RATE,
  OPTION_EPOCHS,
  OPTION_BATCH_SIZE,
  OPTION_TRAIN,
  OPTION_LOAD,
  OPTION_LOAD_PARTIAL,
  OPTION_SAVE,
  OPTION_SAVE_DTYPE,
  OPTION_DTYPE,
  OPTION_ACTIVATIONS,
  OPTION_FLOAT_ISLANDS,
  OPTION_CALIBRATION,
  OPTION_CALIBRATION_SAMPLES,
  OPTION_ROUND_TO_NEAREST,
  OPTION_UNIFORM,
  OPTION_FORCE,
  OPTION_SAVE_TRAINED_ONLY,
  OPTION_MERGE_LORA,
  OPTION_NO_EVAL,
  OPTION_STEPS,
  OPTION_CHECKPOINT,
  OPTION_CHECKPOINT_EVERY,
  OPTION_RESUME,
  OPTION_HISTORY,
  OPTION_INPUT,
  OPTION_OUTPUT,
  OPTION_EXPORT_PATH,
  OPTION_FORMAT,
  OPTION_PROMPT,
  OPTION_CHAT,
  OPTION_SYSTEM,
  OPTION_MAX_TOKENS,
  OPTION_TEMPERATURE,
  OPTION_TOP_K,
  OPTION_TOP_P,
  OPTION_REPETITION_PENALTY,
  OPTION_STOP,
  OPTION_IGNORE_EOS,
  OPTION_INFERENCE,
  OPTION_CURVE,
  OPTION_SVG,
  OPTION_SECONDS,
  OPTION_PROFILE,
  OPTION_ALL,
  OPTION_SET,
  OPTION_SEED,
  OPTION_THREADS,
  OPTION_MEMORY_BUDGET,
  OPTION_JSON,
  OPTION_COUNT,
} option;

typedef uint64_t option_set;
_Static_assert(OPTION_COUNT <= 64, "each option is a bit of a set");

#define BIT(option) ((option_set)1 << (option))

/* The values that an option was given, in order. */
typedef struct {
  const char **items;
  size_t count;
} values;

typedef struct command command;

typedef struct {
  const command *command;
  const char *file;
  values of[OPTION_COUNT];
  bool wants_help;
} arguments;

/* What a command does with a loss. One that only sizes or times a step can do with any. */
typedef enum { LOSS_IF_VALIDATING, ANY_LOSS, NEEDS_LOSS } loss_use;

struct command {
  const char *name, *operand, *summary, *details;
  option_set accepted, required;
  int (*run)(const arguments *args);
  bool needs_weights; /* From --load, unless the model brings its own. */
  bool tests;         /* --data gives [test_set], rather than [train_set]. */
  loss_use loss;
};

/* Parses the words, of which the first is the command's name. Returns an exit status, having printed any usage error.
 * The arguments must be released either way. */
int parse_arguments(const command *cmd, int count, char **words, arguments *args);
void release_arguments(arguments *args);

/* Prints the message and a pointer to the command's help, and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) int usage_error(const command *cmd, const char *format, ...);

void print_command_help(const command *cmd);

static inline bool has_option(const arguments *args, option which) { return args->of[which].count > 0; }

/* The last value given, or null. */
static inline const char *option_text(const arguments *args, option which) {
  return has_option(args, which) ? args->of[which].items[args->of[which].count - 1] : NULL;
}

double option_number(const arguments *args, option which, double fallback);

/* The nntc_calibration that has this name in --calibration, or -1. */
int calibration_named(const char *name);

/* Where SECTION ends in SECTION.KEY=VALUE, or null if it has another form. */
const char *setting_dot(const char *setting);

#endif
