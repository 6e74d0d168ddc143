/* A sound file of any format, in a folder of classes. Two choices come first. */
#include <sys/stat.h>

#include "test/fuzz/harness.h"

void fuzz(fuzz_bytes input) {
  static const int64_t lengths[] = {1, 50, 3000}, rates[] = {8000, 100, 44100};
  const int64_t length = FUZZ_PICK(&input, lengths);
  nntc_data_options options = nntc_default_data_options;
  options.sample_rate = FUZZ_PICK(&input, rates);

  const char *root = "set";
  CHECK(mkdir(root, 0700) == 0 && mkdir("set/class", 0700) == 0);
  fuzz_write("set/class/sound", input);

  nntc_port port = {{"waveform", NNTC_SHAPE(1, 1, length), length}, .dtype = &nntc_dtype_fp32};
  nntc_port label = {{"label", NNTC_SHAPE(1, 1, 2), 2}, NNTC_LABEL_CATEGORICAL, &nntc_dtype_fp32};
  nntc_schema schema = {.region.context = fuzz_context()};
  fuzz_read_dataset(&(nntc_data_source){
      &nntc_data_audio, {&port, 1}, {&label, 1}, &root, .options = &options, .schema = &schema, .trains = true});
  nntc_schema_clear(&schema);
}
