/* INI files, from their bytes to a planned model that takes a few steps. Form feeds part the input into the files
 * below, so that it can have backbones. */
#include <stdio.h>
#include <string.h>

#include "nntrainer-c/frontends/ini/network.h"
#include "nntrainer.h"
#include "test/fuzz/harness.h"

static nntc_model *read_model(const char *path) {
  nntc_model *model;
  CHECK(SUCCEEDS(nntc_model_create(fuzz_context(), &model)));
  if (SUCCEEDS(nntc_model_read_ini(model, path))) return model;
  nntc_model_destroy(model);
  return NULL;
}

static bool compile(nntc_model *model, nntc_mode mode) {
  CHECK(SUCCEEDS(nntc_model_set(model, "Model", "threads", "1")));
  return SUCCEEDS(nntc_model_compile_for_weights(model, mode, NULL, 0));
}

/* What is written reads back as a model that is written alike, and is planned alike. */
static void check_written(const nntc_model *original, nntc_mode mode) {
  nntc_model *copy = read_model("written.ini");
  CHECK(copy && SUCCEEDS(nntc_model_write_ini(copy, "again.ini")));
  const nntc_plan_info *plan = nntc_model_plan(original);
  CHECK(compile(copy, mode) == !!plan);
  if (plan) {
    CHECK(nntc_model_plan(copy)->pool_bytes == plan->pool_bytes && nntc_model_plan(copy)->op_count == plan->op_count);
    CHECK(fuzz_same_files("written.ini", "again.ini"));
  }
  nntc_model_destroy(copy);
}

static void use(nntc_model *model, nntc_mode mode) {
  const nntc_metrics *metrics;
  if (mode == NNTC_TRAINING) fuzz_train(model, 3);
  if (nntc_model_has_data(model, NNTC_TEST_SET)) (void)SUCCEEDS(nntc_model_evaluate(model, NNTC_TEST_SET, &metrics));
  const char *path = mode == NNTC_TRAINING ? "saved.safetensors" : "saved.bin";
  if (SUCCEEDS(nntc_model_save_weights(model, path, NULL, 0))) {
    (void)SUCCEEDS(nntc_model_load_weights(model, &path, 1, 0));
  }
  fuzz_predict(model);
}

static void read_as_nntrainer(const char *path) {
  ml_train_model_h model;
  if (SUCCEEDS(ml_train_model_construct_with_conf(path, &model))) CHECK(SUCCEEDS(ml_train_model_destroy(model)));
}

void fuzz(fuzz_bytes input) {
  static const char *const paths[] = {"model.ini", "a.ini", "b.ini"};
  const bool checks_writing = input.count % 2, is_nntrainer = input.count % 4 == 0; /* Each doubles the work. */
  fuzz_confine(input);
  for (size_t i = 0; i < NNTC_COUNT(paths) && (!i || input.count); i++) fuzz_write(paths[i], fuzz_take(&input, '\f'));
  nntc_model *model = read_model(paths[0]);
  if (!model) return;
  if (is_nntrainer) read_as_nntrainer(paths[0]);
  const bool is_written = checks_writing && SUCCEEDS(nntc_model_write_ini(model, "written.ini"));
  const nntc_mode mode = compile(model, NNTC_TRAINING) ? NNTC_TRAINING : NNTC_INFERENCE;
  const bool is_compiled = mode == NNTC_TRAINING || compile(model, mode);
  if (is_written) check_written(model, mode);
  if (is_compiled && fuzz_is_small(model)) use(model, mode);
  nntc_model_destroy(model);
}

static const char *random_value(fuzz_draft *draft, const nntc_key *key, char room[128]) {
  static const char *const dtypes[] = {"fp16",         "bf16", "qint8", "qint16:tensor",
                                       "uint4:group3", "bcq3", "q4_0",  "q6_k"};
  size_t choices = 0;
  while (key->has_choices && key->choices[choices]) choices++;
  if (choices) return key->choices[fuzz_random(draft, choices)];
  if (key->parse == nntc_parse_bool_key) return fuzz_random(draft, 2) ? "true" : "false";
  if (strstr(key->name, "dtype")) return FUZZ_RANDOM_ITEM(draft, dtypes);
  const bool is_shape = strstr(key->name, "shape") || strcmp(key->name, "dim") == 0;
  const bool is_list = is_shape || key->parse == nntc_parse_ints_key || strcmp(key->name, "padding") == 0;
  const size_t count = key->parse == nntc_parse_pair_key ? 2 : is_list ? fuzz_random(draft, 3) + 1 : 1;
  char *end = stpcpy(room, fuzz_random_number(draft));
  for (size_t i = 1; i < count; i++) end = stpcpy(stpcpy(end, is_shape ? ":" : ","), fuzz_random_number(draft));
  return room;
}

static void insert_line(fuzz_draft *draft, size_t at, const char *key, const char *value) {
  char line[256];
  fuzz_replace(draft, at, at, line, (size_t)snprintf(line, sizeof line, "%s=%s\n", key, value));
}

/* Those that are required if it is a new section, and on average one of the others. */
static void insert_keys(fuzz_draft *draft, size_t at, const nntc_key *keys, bool is_new) {
  size_t count = 0;
  char room[128];
  while (keys && keys[count].name) count++;
  for (const nntc_key *key = keys; count && key->name; key++) {
    if (key->required ? is_new : !fuzz_random(draft, count)) {
      insert_line(draft, at, key->name, random_value(draft, key, room));
    }
  }
}

/* Adds a layer, or keys from the tables. */
void fuzz_mutate(fuzz_draft *draft) {
  static const char model[] = "[Model]\n";
  size_t at = fuzz_random_line(draft), types = 0;
  while (at < draft->count && draft->at[at] != '[') at++;
  while (nntc_layer_type_at(types)) types++;
  const size_t way = fuzz_random(draft, 4);
  if (way == 0 && draft->count >= strlen(model) && memcmp(draft->at, model, strlen(model)) == 0) {
    insert_keys(draft, strlen(model), nntc_model_keys, false);
  } else if (way == 1) {
    insert_keys(draft, at, fuzz_random(draft, 3) ? nntc_common_keys : nntc_weight_keys, false);
  } else {
    const nntc_layer_type *type = nntc_layer_type_at(fuzz_random(draft, types));
    char start[32];
    (void)snprintf(start, sizeof start, "\n[l%zu]\ntype", fuzz_random(draft, 100));
    insert_keys(draft, at, type->keys, true);
    insert_line(draft, at, start, type->name);
  }
}
