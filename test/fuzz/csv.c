/* CSV tables, as a test set, a training set, inputs to predict from, and raw rows. After three choices, the first line
 * has dataset keys, such as "label_column=2|standardize=true". */
#include <math.h>

#include "nntrainer-c/frontends/ini/document.h"
#include "test/fuzz/harness.h"

enum { MAX_MEASURED_ELEMENTS = 4096 };

static bool parse_options(const char *text, nntc_region *region, nntc_data_options *options) {
  nntc_section section = {"train_set"};
  *options = nntc_default_data_options;
  return SUCCEEDS(nntc_section_from_properties(&section, text, region)) &&
         SUCCEEDS(nntc_section_parse(&section, &(nntc_key_group){nntc_data_option_keys, options}, 1, region));
}

/* Gives the first input the shape that the table asks for, if it has one. */
static void measure(nntc_data_source source, nntc_window_layout layout, nntc_region *region) {
  nntc_schema schema = {.region.context = fuzz_context()};
  nntc_port_info *info = &source.input_ports.items->info;
  const nntc_port_info stated = *info;
  source.schema = &schema;
  source.trains = true;
  source.label_ports.count = 0;
  info->elements = 0;
  const bool is_measured = SUCCEEDS(
      nntc_data_csv.measure(&source, &(nntc_shape_request){source.input_ports, 0, layout}, region, &info->shape));
  if (is_measured) info->elements = nntc_shape_elements(&info->shape);
  if (!is_measured || info->elements > MAX_MEASURED_ELEMENTS) *info = stated;
  nntc_schema_clear(&schema);
}

static void read_as_each_set(nntc_data_source source, bool was_trained, const char *text) {
  static const char *const classes[] = {"cat", "b"}, *const columns[] = {"b", "a", "c", "d"};
  const size_t elements = (size_t)nntc_ports_elements(source.input_ports);
  nntc_schema schema = {.region.context = fuzz_context()};
  source.schema = &schema;
  if (was_trained) {
    schema.classes = (nntc_texts){classes, NNTC_COUNT(classes)};
    schema.columns = (nntc_texts){columns, elements <= NNTC_COUNT(columns) ? elements : 0};
  }
  fuzz_read_dataset(&source);
  source.trains = source.has_new_head = true;
  const uint32_t trained_on = fuzz_read_dataset(&source);
  source.trains = false;
  if (trained_on) CHECK(fuzz_read_dataset(&source) == trained_on);
  source.label_ports.count = 0;
  source.hold_out = 0;
  fuzz_read_dataset(&source);
  source.text = text;
  if (text) fuzz_read_dataset(&source);
  nntc_schema_clear(&schema);
}

void fuzz(fuzz_bytes input) {
  static const struct {
    int64_t width;
    nntc_label_kind kind;
  } labels[] = {{3, NNTC_LABEL_CATEGORICAL}, {1, NNTC_LABEL_BINARY}, {1, NNTC_LABEL_REAL}, {2, NNTC_LABEL_REAL}};
  const size_t shape =
      fuzz_choose(&input, 16); /* From 4 on the table gives it, and from 12 on there is an embedding. */
  const int64_t width = (int64_t)shape % 4 + 1;
  const size_t which = fuzz_choose(&input, NNTC_COUNT(labels));
  nntc_port inputs[] = {{{"features", NNTC_SHAPE(1, 1, width), width}, .dtype = &nntc_dtype_fp32},
                        {{"indices", NNTC_SHAPE(1, 1, 2), 2}, .dtype = &nntc_dtype_int32, .indices = 8}};
  nntc_port label = {{"label", NNTC_SHAPE(1, 1, labels[which].width), labels[which].width},
                     labels[which].kind,
                     &nntc_dtype_fp32,
                     .output_range = {-INFINITY, INFINITY}};
  const size_t way = fuzz_choose(&input, 16);
  const bool is_gzipped = way == 1, was_trained = way % 4 == 2;
  const char *path = "table.csv";

  nntc_region region = {.context = fuzz_context()};
  nntc_data_options options;
  if (parse_options((char *)fuzz_take(&input, '\n').at, &region, &options)) {
    const nntc_data_source source = {&nntc_data_csv, {inputs, shape < 12 ? 1 : 2}, {&label, 1},
                                     &path,          .options = &options,          .hold_out = way < 8 ? 0 : 0.25};
    (is_gzipped ? fuzz_write_gzipped : fuzz_write)(path, input);
    if (shape >= 4) measure(source, (nntc_window_layout)(shape % 3), &region);
    read_as_each_set(source, was_trained, nntc_region_text(&region, (const char *)input.at, input.count));
  }
  nntc_region_release(&region);
}
