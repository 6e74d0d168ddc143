/* safetensors files with all that we add to them: quantized tensors, integer models, checkpoints, and what is kept
 * about the data. Two choices come first. */
#include <stdio.h>
#include <string.h>

#include "base/unicode.h"
#include "test/fuzz/safetensors.h"

#define INPUT "[train_set] type=application [in] type=input input_shape=1:2:2 "
#define HEAD "[head] type=fully_connected unit=3 activation=softmax "

static const char *const models[] = {
    "[Model] loss=cross batch_size=2 epochs=9 keep_best=true pull_to_base=0.1 [Optimizer] type=sgd momentum=0.5 " INPUT
    "[conv] type=conv2d filters=2 kernel_size=2,2 padding=same [norm] type=batch_normalization flatten=true " HEAD,
    "[Model] loss=cross batch_size=2 epochs=9 frozen_dtype=qint8 [Optimizer] type=adam moment_dtype=qint8 " INPUT
    "[body] type=fully_connected unit=4 trainable=false flatten=true " HEAD "lora_rank=1",
    "[Model] loss=cross batch_size=2 epochs=9 float_islands=true rename=module:,fc:head,.gamma:.weight [Optimizer] "
    "type=sgd " INPUT
    "[look] type=multi_head_attention input_layers=in,in,in disable_bias=true "
    "[rnn] type=rnn unit=2 integrate_bias=true " HEAD,
};

enum { FOR_INFERENCE, FOR_TRAINING, PARTLY, RESUME, CONVERT, OVER_BASE, USES };
static const char *const path = "given.safetensors";

static bool read_each_tensor(void) {
  nntc_weight_file *file;
  if (!SUCCEEDS(nntc_weight_file_open(fuzz_context(), path, &file))) return false;
  for (size_t i = 0; i < nntc_weight_file_describe(file)->tensor_count; i++) {
    nntc_tensor *tensor;
    double difference;
    if (!SUCCEEDS(nntc_weight_file_read(file, nntc_weight_file_tensor(file, i)->name, &tensor))) continue;
    CHECK(SUCCEEDS(nntc_tensor_compare(tensor, tensor, &difference)) && difference == 0);
    nntc_tensor_destroy(tensor);
  }
  nntc_weight_file_close(file);
  return true;
}

static void name_class(void *model, const nntc_prediction *prediction) {
  const char *name = nntc_model_class_name(model, (size_t)prediction->best);
  CHECK(!name || !name[nntc_utf8_length(name)]);
}

/* These go by the columns and the preparation that the weights keep. */
static void predict_from_files(nntc_model *model) {
  static unsigned char table[] = "d,b,c,a\n1,2,3,4\n";
  static unsigned char bitmap[] = "BM\36\0\0\0\0\0\0\0\32\0\0\0\14\0\0\0\1\0\1\0\1\0\30\0rgb";
  const char *const paths[] = {"table.csv", "image.bmp"};
  fuzz_write(paths[0], (fuzz_bytes){table, sizeof table - 1});
  fuzz_write(paths[1], (fuzz_bytes){bitmap, sizeof bitmap});
  for (size_t i = 0; i < NNTC_COUNT(paths); i++) {
    (void)SUCCEEDS(nntc_model_predict_each(model, &paths[i], NULL, name_class, model));
  }
}

static void load(nntc_model *model, size_t use) {
  const char *before = "before.safetensors", *after = "after.safetensors";
  CHECK(SUCCEEDS(nntc_model_save_weights(model, before, NULL, 0)));
  const char *const paths[] = {use == OVER_BASE ? before : path, path};
  const bool is_loaded =
      SUCCEEDS(use == RESUME ? nntc_model_resume(model, path)
                             : nntc_model_load_weights(model, paths, use == OVER_BASE ? 2 : 1, use == PARTLY));
  const nntc_status saving = nntc_model_save_weights(model, after, NULL, 0);
  CHECK(saving == NNTC_OK || (is_loaded && saving == NNTC_BAD_CALL)); /* Integers may not be calibrated yet. */
  CHECK(is_loaded || fuzz_same_files(before, after));
  if (!is_loaded) return;
  predict_from_files(model);
  if (use != FOR_INFERENCE) fuzz_train(model, 3);
  if (use == RESUME && SUCCEEDS(nntc_model_save_checkpoint(model, after))) {
    CHECK(SUCCEEDS(nntc_model_resume(model, after)));
  }
}

void fuzz(fuzz_bytes input) {
  const char *description = FUZZ_PICK(&input, models);
  const size_t use = fuzz_choose(&input, USES);
  fuzz_write_safetensors(path, input);
  if (!read_each_tensor()) return;
  nntc_model *model = fuzz_model(description, use == FOR_INFERENCE ? NNTC_INFERENCE : NNTC_TRAINING);
  if (use == CONVERT) {
    (void)SUCCEEDS(nntc_model_convert_weights(model, &path, 1, "converted.safetensors", "uint4:group2", 0));
  } else {
    load(model, use);
  }
  nntc_model_destroy(model);
}

/* Adds a metadata entry for a tensor. */
void fuzz_mutate(fuzz_draft *draft) {
  static const char start[] = "\"__metadata__\":{";
  static const char *const keys[] = {"tensor.",  "lora_scale.",        "base.",         "origin.",
                                     "trained.", "run.skipped_steps.", "run.base_file."};
  static const char *const tensors[] = {"head.weight", "head.bias", "body.weight", "conv.weight", "head.lora_A.weight"};
  static const char *const texts[] = {"qint4 4:2", "qint8:axis1 2:1:2:2 channels_last", "bcq1:group3 3:8",
                                      "fp16 scalar", "01234567:89abcdef 01234567:89abcdef"};
  size_t at = 0;
  while (at + strlen(start) <= draft->count && memcmp(draft->at + at, start, strlen(start)) != 0) at++;
  if ((at += strlen(start)) > draft->count) return;
  const char *key = FUZZ_RANDOM_ITEM(draft, keys), *tensor = FUZZ_RANDOM_ITEM(draft, tensors);
  const char *text = fuzz_random(draft, 2) ? FUZZ_RANDOM_ITEM(draft, texts) : fuzz_random_number(draft);
  char metadata[128];
  if (!fuzz_random(draft, 8)) {
    key = "formulas";
    tensor = "";
    text = "unit_variance=true per_sample=false final_states=true declared_order=false";
  }
  fuzz_replace(draft, at, at, metadata,
               (size_t)snprintf(metadata, sizeof metadata, "\"nntc.%s%s\":\"%s\",", key, tensor, text));
}

static void add_seed(size_t model, size_t use) { fuzz_add_safetensors_seed(model, use, path); }

void fuzz_make_seeds(void) {
  static const char *const dtypes[] = {"fp16", "qint4", "uint4:group3", "bcq2", "q4_0", "uint8:axis1"};
  static const char *const activations[] = {"qint8", "uint8", "qint16"};
  for (size_t i = 0; i < NNTC_COUNT(models); i++) {
    nntc_model *model = fuzz_model(models[i], NNTC_TRAINING);
    fuzz_train(model, 5);
    for (size_t d = 0; d < NNTC_COUNT(dtypes); d++) {
      CHECK(SUCCEEDS(nntc_model_save_weights(model, path, dtypes[d], 0)));
      add_seed(i, d % USES == RESUME ? FOR_INFERENCE : d % USES);
    }
    CHECK(SUCCEEDS(nntc_model_save_weights(model, path, NULL, NNTC_SAVE_TRAINED_ONLY)));
    add_seed(i, OVER_BASE);
    CHECK(SUCCEEDS(nntc_model_save_checkpoint(model, path)));
    add_seed(i, RESUME);
    CHECK(remove(path) == 0);
    CHECK(SUCCEEDS(nntc_model_save_weights(model, "before.safetensors", NULL, 0)));
    CHECK(SUCCEEDS(nntc_model_load_weights(model, (const char *[]){"before.safetensors"}, 1, 0)));
    CHECK(SUCCEEDS(nntc_model_save_checkpoint(model, path))); /* It names that file as its base. */
    add_seed(i, FOR_TRAINING);
    add_seed(i, CONVERT);
    CHECK(remove(path) == 0); /* The library refuses to save weights over a checkpoint. */
    const nntc_integer_options options = {sizeof options, activations[i]};
    CHECK(SUCCEEDS(nntc_model_quantize(model, &options, path)));
    add_seed(i, FOR_INFERENCE);
    add_seed(i, FOR_TRAINING);
    nntc_model_destroy(model);
  }
}
