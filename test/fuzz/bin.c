/* NNTrainer's .bin files, in each type that they can hold. */
#include <stdlib.h>

#include "test/fuzz/harness.h"

#define START \
  "[Model] loss=mse batch_size=2 epochs=9 continue_train=true [Optimizer] type=adam [train_set] type=application "
#define DENSE(width, keys) START "[fc] type=fully_connected input_shape=" #width " " keys

static const char *const models[] = {
    START
    "[conv] type=conv1d input_shape=2:1:3 filters=2 kernel_size=2 disable_bias=true [norm] type=batch_normalization "
    "[first] type=fully_connected unit=2 [second] type=fully_connected unit=2 shared_from=first",
    START "[gru] type=gru input_shape=1:2:2 unit=1 trainable=false [fc] type=fully_connected unit=2 lora_rank=1",
    DENSE(4, "unit=3 weight_dtype=fp16"),
    DENSE(4, "unit=3 weight_dtype=qint8"),
    DENSE(4, "unit=3 weight_dtype=qint16:axis1"),
    DENSE(4, "unit=3 weight_dtype=uint8"),
    DENSE(4, "unit=3 weight_dtype=uint16:tensor"),
    DENSE(4, "unit=3 weight_dtype=uint4:axis1"),
    DENSE(4, "unit=3 weight_dtype=qint4"),
    DENSE(256, "unit=1 weight_dtype=q6_k"),
};

static const char *const path = "given.bin";

void fuzz(fuzz_bytes input) {
  const char *description = FUZZ_PICK(&input, models), *before = "before.safetensors", *after = "after.safetensors";
  const nntc_mode mode = (nntc_mode)fuzz_choose(&input, 2);
  nntc_model *model = fuzz_model(description, mode);
  fuzz_write(path, input);
  CHECK(SUCCEEDS(nntc_model_save_weights(model, before, "fp32", 0)));
  const bool is_loaded = SUCCEEDS(nntc_model_load_weights(model, &path, 1, 0));
  CHECK(SUCCEEDS(nntc_model_save_weights(model, after, "fp32", 0)));
  CHECK(is_loaded || fuzz_same_files(before, after));
  if (is_loaded) fuzz_predict(model);
  if (is_loaded && mode == NNTC_TRAINING) fuzz_train(model, 1);
  nntc_model_destroy(model);
}

/* We write only FP32. For the other types, the first short file of zeros that loads will do. Its first byte chooses
 * between one scale and a row of them. */
static void add_narrow_seed(nntc_model *model, unsigned char number, unsigned char first_byte) {
  unsigned char zeros[256] = {first_byte};
  for (fuzz_bytes file = {zeros, 2}; file.count <= sizeof zeros; file.count += 2) {
    fuzz_write(path, file);
    if (nntc_model_load_weights(model, &path, 1, 0) != NNTC_OK) continue;
    fuzz_add_seed((unsigned char[]){number, NNTC_INFERENCE}, 2, file);
    return;
  }
}

void fuzz_make_seeds(void) {
  for (size_t i = 0; i < NNTC_COUNT(models); i++) {
    nntc_model *model = fuzz_model(models[i], NNTC_TRAINING);
    fuzz_train(model, 1);
    CHECK(SUCCEEDS(nntc_model_save_weights(model, path, "fp32", 0)));
    const fuzz_bytes file = fuzz_read(path);
    fuzz_add_seed((unsigned char[]){(unsigned char)i, NNTC_TRAINING}, 2, file);
    free(file.at);
    add_narrow_seed(model, (unsigned char)i, 0);
    add_narrow_seed(model, (unsigned char)i, 1);
    nntc_model_destroy(model);
  }
}
