/* Updates of federated learning. The choices of a model and of a kind of update come first. */
#include <math.h>
#include <stdlib.h>

#include "test/fuzz/safetensors.h"

#define START "[Model] loss=cross batch_size=2 epochs=9 [Optimizer] type=adam [train_set] type=application "
#define INPUT "[in] type=input input_shape=1:2:2 "
#define HEAD "[head] type=fully_connected unit=4 activation=softmax "

static const char *const models[] = {
    START INPUT
    "[conv] type=conv2d filters=2 kernel_size=2,2 padding=same "
    "[norm] type=batch_normalization flatten=true " HEAD,
    START INPUT "[body] type=fully_connected unit=4 trainable=false flatten=true " HEAD "lora_rank=1",
};

enum { KINDS = NNTC_UPDATE_RESIDUAL + 1, MAX_UPDATE_BYTES = 1 << 13 };
static const char *const path = "update";

static void write_update(nntc_model *model, nntc_update_kind kind, const char *dtype, const char *to) {
  unsigned char data[MAX_UPDATE_BYTES];
  fuzz_bytes update = {data};
  CHECK(SUCCEEDS(nntc_model_take_update(model, kind, dtype, 0, data, sizeof data, &update.count)));
  fuzz_write(to, update);
}

static nntc_model *model_in_round(const char *description) {
  nntc_model *model = fuzz_model(description, NNTC_TRAINING);
  CHECK(SUCCEEDS(nntc_model_begin_round(model)));
  return model;
}

/* The check foretells what applying does. A refused update changes nothing, and any other leaves finite weights. */
void fuzz(fuzz_bytes input) {
  nntc_model *model = model_in_round(FUZZ_PICK(&input, models));
  const nntc_update_kind kind = (nntc_update_kind)fuzz_choose(&input, KINDS);
  fuzz_write_safetensors(path, input);
  const fuzz_bytes update = fuzz_read(path);
  const nntc_file file = nntc_file_in_buffer(update.at, update.count), files[] = {file, file};
  const nntc_update_info *info;

  write_update(model, NNTC_UPDATE_WEIGHTS, NULL, "before");
  const bool is_sound = SUCCEEDS(nntc_model_check_update(model, kind, &file, &info));
  CHECK(!is_sound || isfinite(info->norm));
  CHECK(is_sound == SUCCEEDS(nntc_model_apply_updates(model, kind, files, kind == NNTC_UPDATE_DELTA ? 2 : 1)));
  write_update(model, NNTC_UPDATE_WEIGHTS, NULL, "after");
  CHECK(is_sound || fuzz_same_files("before", "after"));
  if (is_sound) fuzz_train(model, 1);
  free(update.at);
  nntc_model_destroy(model);
}

void fuzz_make_seeds(void) {
  static const char *const dtypes[] = {NULL, "fp16", "qint8", "uint4:group3", "bcq2", "q4_0"};
  for (size_t i = 0; i < NNTC_COUNT(models); i++) {
    nntc_model *model = model_in_round(models[i]);
    fuzz_train(model, 2);
    for (size_t d = 0; d < NNTC_COUNT(dtypes); d++) {
      write_update(model, NNTC_UPDATE_DELTA, dtypes[d], path);
      fuzz_add_safetensors_seed(i, NNTC_UPDATE_DELTA, path);
    }
    for (nntc_update_kind kind = NNTC_UPDATE_WEIGHTS; kind <= NNTC_UPDATE_RESIDUAL; kind++) {
      write_update(model, kind, NULL, path);
      fuzz_add_safetensors_seed(i, kind, path);
    }
    nntc_model_destroy(model);
  }
}
