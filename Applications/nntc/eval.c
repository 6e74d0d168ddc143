#include "commands.h"
#include "confusion.h"

static int report(const arguments *args, nntc_split split, const nntc_metrics *metrics, const confusion *tallies) {
  if (has_option(args, OPTION_JSON)) {
    json_t *result = metrics_json(metrics);
    return metrics->has_accuracy ? confusion_print_json(tallies, result) : print_json(result);
  }
  printf("%s: %s\n", split == NNTC_TEST_SET ? "test" : "validation", metrics_phrase(metrics).text);
  if (metrics->has_accuracy) confusion_print(tallies);
  return EXIT_DONE;
}

static int evaluate(const arguments *args, nntc_model *model) {
  const nntc_split split = held_out_split(model);
  if (!nntc_model_has_data(model, split)) {
    return note("%s: there is no [test_set] or [valid_set] section", args->file), EXIT_FAILED;
  }
  const nntc_metrics *metrics;
  confusion tallies = {.model = model};
  int status = exit_status(nntc_model_evaluate_each(model, split, confusion_count, &tallies, &metrics));
  if (status == EXIT_DONE) status = report(args, split, metrics, &tallies);
  confusion_release(&tallies);
  return status;
}

int run_eval(const arguments *args) { return with_model(args, NNTC_INFERENCE, evaluate); }
