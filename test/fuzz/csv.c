/* CSV tables, as a test set, a training set, and inputs to predict from. After three choices, the first line
 * has dataset keys, such as "label_column=2|standardize=true". */
#include "nntrainer-c/frontends/ini/document.h"
#include "test/fuzz/harness.h"

static bool parse_options(const char *text, nntc_region *region, nntc_data_options *options) {
  nntc_section section = {"train_set"};
  *options = nntc_default_data_options;
  return SUCCEEDS(nntc_section_from_properties(&section, text, region)) &&
         SUCCEEDS(nntc_section_parse(&section, &(nntc_key_group){nntc_data_option_keys, options}, 1, region));
}

static void read_as_each_set(nntc_data_source source, bool was_trained) {
  static const char *const classes[] = {"cat", "b"}, *const columns[] = {"b", "a", "c", "d"};
  nntc_schema schema = {.region.context = fuzz_context()};
  source.schema = &schema;
  if (was_trained) {
    schema.classes = (nntc_texts){classes, NNTC_COUNT(classes)};
    schema.columns = (nntc_texts){columns, (size_t)nntc_ports_elements(source.input_ports)};
  }
  fuzz_read_dataset(&source);
  source.trains = true;
  const uint32_t trained_on = fuzz_read_dataset(&source);
  source.trains = false;
  if (trained_on) CHECK(fuzz_read_dataset(&source) == trained_on);
  source.label_ports.count = 0;
  fuzz_read_dataset(&source);
  nntc_schema_clear(&schema);
}

void fuzz(fuzz_bytes input) {
  static const struct {
    int64_t width;
    nntc_label_kind kind;
  } labels[] = {{3, NNTC_LABEL_CATEGORICAL}, {1, NNTC_LABEL_BINARY}, {1, NNTC_LABEL_REAL}, {2, NNTC_LABEL_REAL}};
  const int64_t width = (int64_t)fuzz_choose(&input, 4) + 1;
  const size_t which = fuzz_choose(&input, NNTC_COUNT(labels));
  nntc_port features = {{"features", NNTC_SHAPE(1, 1, width), width}, .dtype = &nntc_dtype_fp32};
  nntc_port label = {
      {"label", NNTC_SHAPE(1, 1, labels[which].width), labels[which].width}, labels[which].kind, &nntc_dtype_fp32};
  const size_t way = fuzz_choose(&input, 16);
  const bool is_gzipped = way == 1, was_trained = way % 4 == 2;
  const char *path = "table.csv";

  nntc_region region = {.context = fuzz_context()};
  nntc_data_options options;
  if (parse_options((char *)fuzz_take(&input, '\n').at, &region, &options)) {
    (is_gzipped ? fuzz_write_gzipped : fuzz_write)(path, input);
    read_as_each_set((nntc_data_source){&nntc_data_csv, {&features, 1}, {&label, 1}, &path, .options = &options},
                     was_trained);
  }
  nntc_region_release(&region);
}
