/* PEFT's adapter_config.json, beside an adapter that fits the model. */
#include <math.h>
#include <string.h>

#include "test/fuzz/harness.h"

void fuzz_make_seeds(void) {
  static char config[] =
      "{\"peft_type\": \"LORA\", \"r\": 4, \"lora_alpha\": 8, \"use_rslora\": true, \"use_dora\": false, "
      "\"fan_in_fan_out\": false, \"init_lora_weights\": \"gaussian\", \"rank_pattern\": {\"^net\\\\.fc$\": 1}, "
      "\"alpha_pattern\": {\"other\": 2, \"fc\": 3}}";
  fuzz_add_seed("", 0, (fuzz_bytes){(unsigned char *)config, strlen(config)});
}

static void write_adapter(const char *path) {
  static const char header[] =
      "{\"net.fc.weight\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[0,4]},"
      "\"base_model.model.net.fc.lora_A.weight\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[4,8]},"
      "\"base_model.model.net.fc.lora_B.weight\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[8,12]}}";
  const uint64_t length = sizeof header - 1;
  const float ones[] = {1, 1, 1};
  unsigned char file[sizeof length + sizeof header - 1 + sizeof ones];
  memcpy(file, &length, sizeof length);
  memcpy(file + sizeof length, header, length);
  memcpy(file + sizeof length + length, ones, sizeof ones);
  fuzz_write(path, (fuzz_bytes){file, sizeof file});
}

void fuzz(fuzz_bytes input) {
  const char *path = "adapter_model.safetensors";
  nntc_model *model =
      fuzz_model("[Model] threads=1 [net.fc] type=fully_connected input_shape=1 unit=1 disable_bias=true lora_rank=1",
                 NNTC_INFERENCE);
  write_adapter(path);
  fuzz_write("adapter_config.json", input);
  if (SUCCEEDS(nntc_model_load_weights(model, &path, 1, 0))) {
    float scale;
    CHECK(SUCCEEDS(nntc_model_get_weight(model, "net.fc.lora_B.weight", &scale, 1)));
    CHECK(isfinite(scale) && scale >= 0);
  }
  nntc_model_destroy(model);
}
