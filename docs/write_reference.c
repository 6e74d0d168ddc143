/* Prints docs/reference.md from the key tables, so that the two cannot disagree. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "layers/activation.h"
#include "nntrainer-c/data/config.h"
#include "nntrainer-c/frontends/ini/imported.h"

static void print_values(const nntc_key *key) {
  static const struct {
    nntc_key_parser *parse;
    const char *wording;
  } kinds[] = {{nntc_parse_int_key, "whole number"},
               {nntc_parse_real_key, "number"},
               {nntc_parse_bool_key, "true, false"},
               {nntc_parse_bytes_key, "size, such as 64MiB"},
               {nntc_parse_pair_key, "one or two numbers"},
               {nntc_parse_ints_key, "whole numbers"},
               {nntc_parse_reals_key, "numbers"},
               {nntc_parse_texts_key, "names"},
               {nntc_parse_format_key, "a [dtype](quantization.md#dtypes)"}};
  const char *kind = "";
  for (size_t i = 0; i < NNTC_COUNT(kinds); i++) {
    if (kinds[i].parse == key->parse) kind = kinds[i].wording;
  }
  printf("%s", kind);
  if (!key->has_choices && key->bounds) printf("%s%s", *kind ? ", " : "", key->bounds->wording);
  if (key->choices == nntc_initializer_names) {
    printf("an [initializer](models.md#initializers)");
    return;
  }
  if (key->choices == nntc_activation_names && strcmp(key->name, "activation") != 0) {
    printf("as for [`activation`](#keys-of-every-layer)");
    return;
  }
  for (size_t i = 0; key->has_choices && key->choices[i]; i++) printf("%s%s", i ? ", " : "", key->choices[i]);
}

static void print_name(const char *name, const char *alias) {
  printf(alias ? "| `%s` or `%s` " : "| `%s` ", name, alias);
}

static void print_rest_of_row(const nntc_key *key) {
  printf("| ");
  print_values(key);
  printf(" | %s | %s |\n", key->required ? "*required*" : key->default_value ? key->default_value : "", key->help);
}

static void print_keys(const nntc_key *keys) {
  if (!keys) return;
  printf("\n| Key | Values | Default | Meaning |\n| --- | --- | --- | --- |\n");
  for (const nntc_key *key = keys; key->name; key++) {
    print_name(key->name, key->alias);
    print_rest_of_row(key);
  }
}

static void print_type(const char *name, const char *help, const nntc_key *keys) {
  printf("\n### `type = %s`\n\n%s\n", name, help);
  print_keys(keys);
}

/* A topic runs from its first type to the next topic's, in the order of nntc_layer_type_at. */
static const struct {
  const char *title;
  const nntc_layer_type *first;
} topics[] = {
    {"Sources", nntc_source_layers},
    {"Dense and embedding", nntc_dense_layers},
    {"Convolution", nntc_convolution_layers},
    {"Pooling and upsampling", nntc_pooling_layers},
    {"Normalization", nntc_batch_norm_layers},
    {"Activation and dropout", nntc_activation_layers},
    {"Recurrence", nntc_recurrent_layers},
    {"Attention", nntc_attention_layers},
    {"Shaping", nntc_shaping_layers},
    {"Routing", nntc_routing_layers},
    {"Arithmetic", nntc_arithmetic_layers},
    {"Padded sequences", nntc_length_layers},
    {"Sound", nntc_audio_layers},
    {"Augmentation", nntc_augmentation_layers},
    {"Preprocessing", nntc_preprocessing_layers},
    {"Losses", nntc_loss_layers},
};

typedef struct {
  size_t begin, end;
} type_range;

static size_t start_of(size_t topic) {
  const nntc_layer_type *first = topic < NNTC_COUNT(topics) ? topics[topic].first : NULL;
  size_t index = 0;
  while (nntc_layer_type_at(index) != first) index++;
  return index;
}

static type_range types_of(size_t topic) { return (type_range){start_of(topic), start_of(topic + 1)}; }

static bool takes(size_t type, const nntc_key *key) {
  const nntc_key *keys = nntc_layer_type_at(type)->keys, *own = keys ? nntc_key_find(keys, key->name) : NULL;
  return own && own->parse == key->parse && own->bounds == key->bounds && own->required == key->required &&
         !strcmp(own->help, key->help) &&
         !strcmp(own->default_value ? own->default_value : "", key->default_value ? key->default_value : "");
}

static size_t count_takers(type_range types, const nntc_key *key) {
  size_t count = 0;
  for (size_t i = types.begin; i < types.end; i++) count += takes(i, key);
  return count;
}

/* Those that take the key, or all for null. */
static void list_types(type_range types, const nntc_key *key) {
  for (size_t i = types.begin, listed = 0; i < types.end; i++) {
    if (!key || takes(i, key)) printf("%s`%s`", listed++ ? ", " : "", nntc_layer_type_at(i)->name);
  }
}

static void print_index(void) {
  printf("\n| Topic | Types |\n| --- | --- |\n");
  for (size_t topic = 0; topic < NNTC_COUNT(topics); topic++) {
    printf("| [%s](#", topics[topic].title);
    for (const char *at = topics[topic].title; *at; at++) putchar(*at == ' ' ? '-' : nntc_lower(*at));
    printf(") | ");
    list_types(types_of(topic), NULL);
    printf(" |\n");
  }
}

/* A key that several types have in common stands once. */
static void print_topic(size_t topic) {
  const type_range types = types_of(topic);
  printf("\n### %s\n\n| Type | What it does |\n| --- | --- |\n", topics[topic].title);
  for (size_t i = types.begin; i < types.end; i++) {
    const nntc_layer_type *type = nntc_layer_type_at(i);
    print_name(type->name, type->alias);
    printf("%s| %s |\n", type->has_weight_keys ? "([W](#weight-keys)) " : "", type->help);
  }
  printf("\n| Key | Of | Values | Default | Meaning |\n| --- | --- | --- | --- | --- |\n");
  for (size_t i = types.begin; i < types.end; i++) {
    for (const nntc_key *key = nntc_layer_type_at(i)->keys; key && key->name; key++) {
      if (count_takers((type_range){types.begin, i}, key)) continue;
      print_name(key->name, key->alias);
      if (count_takers(types, key) == types.end - types.begin) {
        printf("| all ");
      } else {
        printf("| ");
        list_types(types, key);
        printf(" ");
      }
      print_rest_of_row(key);
    }
  }
}

int main(void) {
  printf("# Reference of sections, layers and keys\n\n");
  printf("<!-- Generated from the key tables: build, then copy build/docs/reference.md here. -->\n\n");
  printf("[Describing a model](models.md) explains how these fit together. The [layers](#layers) come last.\n");
  printf("[Rules](rules.md) covers behaviour that belongs to no single key.\n\n## [Model]\n");
  print_keys(nntc_model_keys);
  printf("\n## [train_set], [valid_set], [test_set]\n");
  print_keys(nntc_data_keys);
  printf("\n### How the files are read\n\nA section that leaves one of these out takes it from [train_set].\n");
  print_keys(nntc_data_option_keys);

  printf("\n## [Optimizer]\n");
  print_keys(nntc_optimizer_rate_keys);
  const nntc_optimizer_type *optimizer;
  for (size_t i = 0; (optimizer = nntc_optimizer_type_at(i)); i++) {
    print_type(optimizer->name, optimizer->help, optimizer->keys);
  }

  printf("\n## [LearningRateScheduler]\n");
  const nntc_schedule_type *schedule;
  for (size_t i = 0; (schedule = nntc_schedule_type_at(i)); i++) {
    print_type(schedule->name, schedule->help, schedule->keys);
  }

  printf("\n## Layers\n");
  print_index();
  printf("\n### Keys of every layer\n");
  print_keys(nntc_common_keys);
  printf("\n### Weight keys\n\nThe types marked (W) take these too.\n");
  print_keys(nntc_weight_keys);
  printf("\n### Keys of an imported network\n\nIt takes [some keys of layers](onnx.md#in-an-ini-file) too.\n");
  print_keys(nntc_backbone_keys);
  for (size_t topic = 0; topic < NNTC_COUNT(topics); topic++) print_topic(topic);
  return 0;
}
