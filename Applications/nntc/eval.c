#include "commands.h"

static int evaluate(const arguments *args, nntc_model *model) {
  const nntc_split split = held_out_split(model);
  if (!nntc_model_has_data(model, split)) {
    return note("%s: there is no [test_set] or [valid_set] section", args->file), EXIT_FAILED;
  }
  const nntc_metrics *metrics;
  if (exit_status(nntc_model_evaluate(model, split, &metrics))) return EXIT_FAILED;
  if (has_option(args, OPTION_JSON)) return print_json(metrics_json(metrics));
  printf("%s: %s\n", split == NNTC_TEST_SET ? "test" : "validation", metrics_phrase(metrics).text);
  return EXIT_DONE;
}

int run_eval(const arguments *args) { return with_model(args, NNTC_INFERENCE, evaluate); }
