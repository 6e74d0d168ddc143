/* Prints docs/reference.md from the key tables, so that the two cannot disagree. */
#include <stdio.h>

#include "nntrainer-c/config/network.h"

static void print_values(const nntc_key *key) {
  static const struct {
    nntc_key_parser *parse;
    const char *wording;
  } kinds[] = {{nntc_parse_int_key, "whole number"},
               {nntc_parse_real_key, "number"},
               {nntc_parse_bool_key, "true, false"},
               {nntc_parse_bytes_key, "size, such as 64MiB"},
               {nntc_parse_pair_key, "two numbers"},
               {nntc_parse_ints_key, "whole numbers"},
               {nntc_parse_reals_key, "numbers"},
               {nntc_parse_texts_key, "names"},
               {nntc_parse_format_key, "a [dtype](quantization.md#dtypes)"}};
  for (size_t i = 0; i < NNTC_COUNT(kinds); i++) {
    if (kinds[i].parse == key->parse) printf("%s", kinds[i].wording);
  }
  if (key->bounds) printf(", %s", key->bounds->wording);
  if (key->choices == nntc_initializer_names) {
    printf("an [initializer](models.md#initializers)");
    return;
  }
  for (size_t i = 0; key->choices && key->choices[i]; i++) printf("%s%s", i ? ", " : "", key->choices[i]);
}

static void print_keys(const nntc_key *keys) {
  if (!keys) return;
  printf("\n| Key | Values | Default | Meaning |\n| --- | --- | --- | --- |\n");
  for (const nntc_key *key = keys; key->name; key++) {
    printf(key->alias ? "| `%s` or `%s` | " : "| `%s` | ", key->name, key->alias);
    print_values(key);
    printf(" | %s | %s |\n", key->required ? "*required*" : key->fallback ? key->fallback : "", key->help);
  }
}

static void print_type(const char *name, const char *help, const char *remark, const nntc_key *keys) {
  printf("\n### `type = %s`\n\n%s%s\n", name, help, remark);
  print_keys(keys);
}

int main(void) {
  printf("# Reference of sections, layers and keys\n\n");
  printf("<!-- Generated from the key tables: build, then copy build/docs/reference.md here. -->\n\n");
  printf("[Describing a model](models.md) explains how these fit together.\n\n## [Model]\n");
  print_keys(nntc_model_keys);
  printf("\n## [train_set], [valid_set], [test_set]\n");
  print_keys(nntc_data_keys);

  printf("\n## [Optimizer]\n");
  print_keys(nntc_optimizer_rate_keys);
  const nntc_optimizer_type *optimizer;
  for (size_t i = 0; (optimizer = nntc_optimizer_type_at(i)); i++) {
    print_type(optimizer->name, optimizer->help, "", optimizer->keys);
  }

  printf("\n## [LearningRateScheduler]\n");
  const nntc_schedule_type *schedule;
  for (size_t i = 0; (schedule = nntc_schedule_type_at(i)); i++) {
    print_type(schedule->name, schedule->help, "", schedule->keys);
  }

  printf("\n## Layers\n\n### Keys of every layer\n");
  print_keys(nntc_common_keys);
  printf("\n### Weight keys\n");
  print_keys(nntc_weight_keys);
  const nntc_layer_type *layer;
  for (size_t i = 0; (layer = nntc_layer_type_at(i)); i++) {
    print_type(layer->name, layer->help,
               layer->has_weight_keys ? " It also takes the [weight keys](#weight-keys)." : "", layer->keys);
  }
  return 0;
}
