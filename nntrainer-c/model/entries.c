#include "nntrainer-c/model/entries.h"

#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/frontends/nntrainer/formulas.h"
#include "nntrainer-c/model/reconfigure.h"

/* Copying them in this order is right: setting one may change only those that follow it. */
typedef enum {
  CLASSES = NNTC_CLASSES_ENTRY,
  TABLE_ENCODING,
  COLUMNS,
  STANDARDIZATION,
  TARGET_STANDARDIZATION,
  IMAGE_MEAN,
  IMAGE_DEVIATION,
  IMAGE_RESIZE,
  REVISION,
  INPUT_RANGES,
  FORMULAS,
  SAMPLE_RATE,
} entry;

static const nntc_entry_info entries[] = {
    [CLASSES] = {"classes", NNTC_ENTRY_STRINGS},
    [TABLE_ENCODING] = {"table_encoding", NNTC_ENTRY_STRINGS},
    [COLUMNS] = {"columns", NNTC_ENTRY_STRINGS},
    [STANDARDIZATION] = {"standardization", NNTC_ENTRY_DOUBLES},
    [TARGET_STANDARDIZATION] = {"target_standardization", NNTC_ENTRY_DOUBLES},
    [IMAGE_MEAN] = {"image_mean", NNTC_ENTRY_DOUBLES},
    [IMAGE_DEVIATION] = {"image_deviation", NNTC_ENTRY_DOUBLES},
    [IMAGE_RESIZE] = {"image_resize", NNTC_ENTRY_STRINGS},
    [REVISION] = {"preprocessing_revision", NNTC_ENTRY_STRINGS},
    [INPUT_RANGES] = {"input_ranges", NNTC_ENTRY_FLOATS},
    [FORMULAS] = {"formulas", NNTC_ENTRY_STRINGS},
    [SAMPLE_RATE] = {"sample_rate", NNTC_ENTRY_DOUBLES},
};

const nntc_entry_info *nntc_data_entry_at(size_t index) { return index < NNTC_COUNT(entries) ? &entries[index] : NULL; }

/* Counts an entry's bytes, and copies them or compares them if it has a place for that. */
typedef struct {
  char *to;
  const char *expected;
  size_t capacity, bytes;
  bool differs;
} sink;

static void put(sink *out, const void *data, size_t bytes) {
  const bool fits = bytes && out->bytes + bytes <= out->capacity;
  if (fits && out->to) memcpy(out->to + out->bytes, data, bytes);
  if (fits && out->expected) out->differs |= memcmp(out->expected + out->bytes, data, bytes) != 0;
  out->bytes += bytes;
}

static void put_string(sink *out, const char *text) {
  if (text) put(out, text, strlen(text) + 1);
}

static void put_strings(sink *out, nntc_texts texts) {
  for (size_t i = 0; i < texts.count; i++) put_string(out, texts.items[i]);
}

static void put_doubles(sink *out, nntc_reals reals) { put(out, reals.items, reals.count * sizeof *reals.items); }

static nntc_status put_table_encoding(sink *out, const nntc_schema *schema) {
  if (!schema->table.count) return NNTC_OK;
  nntc_region work = {.context = schema->region.context};
  const char *text;
  const nntc_status status = nntc_json_to_text(nntc_table_encoding_to_json(&schema->table), &work, &text);
  if (status == NNTC_OK) put_string(out, text);
  nntc_region_release(&work);
  return status;
}

static nntc_status put_entry(sink *out, const nntc_compiled_model *model, entry which) {
  assert((size_t)which < NNTC_COUNT(entries));
  const nntc_schema *schema = &model->store->schema;
  const nntc_ini_model *ini = model->description.ini;
  const nntc_formula_record formulas = nntc_formula_record_of(ini, ini->settings.formulas.nntrainer);
  switch (which) {
    case CLASSES: put_strings(out, schema->classes); break;
    case TABLE_ENCODING: return put_table_encoding(out, schema);
    case COLUMNS: put_strings(out, schema->columns); break;
    case STANDARDIZATION:
      put_doubles(out, schema->column_mean);
      put_doubles(out, schema->column_deviation);
      break;
    case TARGET_STANDARDIZATION:
      put_doubles(out, schema->target_mean);
      put_doubles(out, schema->target_deviation);
      break;
    case IMAGE_MEAN: put_doubles(out, schema->mean); break;
    case IMAGE_DEVIATION: put_doubles(out, schema->deviation); break;
    case IMAGE_RESIZE: put_string(out, schema->resize); break;
    case REVISION: put_string(out, schema->is_revision_1 ? "1" : "2"); break;
    case INPUT_RANGES: put(out, &schema->input_ranges, sizeof schema->input_ranges); break;
    case FORMULAS: put_string(out, formulas.text); break;
    case SAMPLE_RATE:
      put_doubles(out, (nntc_reals){&(double){(double)schema->sample_rate}, schema->sample_rate > 0});
      break;
  }
  return NNTC_OK;
}

/* The entries are what a save would hold, so the schema is first fitted to [train_set]. */
static nntc_status complete_schema(nntc_compiled_model *model) {
  return nntc_splits_complete_schema(nntc_splits_of(model), (nntc_paths){0}, false, false);
}

nntc_status nntc_get_data_entry(nntc_compiled_model *model, size_t index, void *data, size_t capacity, size_t *bytes) {
  NNTC_TRY(complete_schema(model));
  sink size = {0};
  NNTC_TRY(put_entry(&size, model, (entry)index));
  *bytes = size.bytes;
  if (!data || size.bytes > capacity) return NNTC_OK;
  return put_entry(&(sink){.to = data, .capacity = capacity}, model, (entry)index);
}

nntc_status nntc_data_entry_equals(nntc_compiled_model *model, size_t index, const void *data, size_t bytes,
                                   bool *is_equal) {
  NNTC_TRY(complete_schema(model));
  sink comparison = {.expected = data, .capacity = bytes};
  NNTC_TRY(put_entry(&comparison, model, (entry)index));
  *is_equal = comparison.bytes == bytes && !comparison.differs;
  return NNTC_OK;
}

/* A value from the caller, as the list that its type makes of it. */
typedef struct {
  nntc_region work;
  const char *data;
  size_t bytes;
  nntc_texts strings;
  nntc_reals doubles;
} value;

static nntc_status split_strings(value *v) {
  if (v->bytes && v->data[v->bytes - 1]) return NNTC_FAIL(NNTC_BAD_CALL, "each string must end with a null");
  NNTC_LIST(const char *) list = {0};
  for (size_t at = 0; at < v->bytes; at += strlen(v->data + at) + 1) {
    if (!nntc_is_utf8(v->data + at)) return NNTC_FAIL(NNTC_BAD_DATA, "string %zu is not UTF-8", list.count);
    NNTC_TRY(NNTC_APPEND(&v->work, &list, v->data + at));
  }
  v->strings = (nntc_texts){list.items, list.count};
  return NNTC_OK;
}

static nntc_status split_doubles(value *v) {
  if (v->bytes % sizeof(double)) return NNTC_FAIL(NNTC_BAD_CALL, "%zu bytes are no whole number of doubles", v->bytes);
  v->doubles = (nntc_reals){(const double *)v->data, v->bytes / sizeof(double)};
  return NNTC_OK;
}

static int compare_strings(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static nntc_status set_names(nntc_schema *schema, nntc_texts *names, value *v) {
  const size_t count = v->strings.count;
  if (count > 1) {
    const char **sorted =
        (const char **)nntc_region_copy(&v->work, (const void *)v->strings.items, count * sizeof *sorted);
    if (!sorted) return NNTC_NO_MEMORY;
    qsort((void *)sorted, count, sizeof *sorted, compare_strings);
    for (size_t i = 1; i < count; i++) {
      if (strcmp(sorted[i - 1], sorted[i]) == 0) return NNTC_FAIL(NNTC_BAD_DATA, "'%s' is named twice", sorted[i]);
    }
  }
  return nntc_schema_keep_texts(schema, names, v->strings);
}

static nntc_status set_classes(nntc_schema *schema, value *v, int64_t capacity) {
  if (v->strings.count <= (size_t)capacity) return set_names(schema, &schema->classes, v);
  return NNTC_FAIL(NNTC_BAD_CALL, "there are %zu names, but the model has %" PRId64 " classes", v->strings.count,
                   capacity);
}

static nntc_status parse_table_encoding(const char *text, nntc_region *region, nntc_table_encoding *table) {
  json_t *object;
  if (nntc_json_parse(text, strlen(text), &object) == NNTC_NO_MEMORY) return NNTC_NO_MEMORY;
  const nntc_status status = nntc_table_encoding_from_json(object, region, table);
  json_decref(object);
  return status;
}

/* The names of other columns are dropped. */
static nntc_status set_table_encoding(nntc_schema *schema, value *v, size_t inputs) {
  nntc_table_encoding table = {0};
  if (v->strings.count > 1) return NNTC_FAIL(NNTC_BAD_CALL, "it takes one string");
  if (v->strings.count) {
    NNTC_TRY(parse_table_encoding(v->strings.items[0], &v->work, &table));
    const size_t elements = (size_t)nntc_encoded_sample_elements(&table);
    if (elements != inputs) {
      return NNTC_FAIL(NNTC_BAD_CALL, "it gives %zu elements, but a sample has %zu inputs", elements, inputs);
    }
    NNTC_TRY(nntc_copy_table_encoding(&table, &schema->region, &table));
  }
  schema->table = table;
  if (schema->columns.count != (table.count ? table.count : inputs)) schema->columns.count = 0;
  return NNTC_OK;
}

static nntc_status set_columns(nntc_schema *schema, value *v, size_t elements) {
  const size_t inputs = schema->table.count ? schema->table.count : elements;
  if (!v->bytes || v->strings.count == inputs) return set_names(schema, &schema->columns, v);
  return NNTC_FAIL(NNTC_BAD_CALL, "there are %zu names, but a sample has %zu inputs", v->strings.count, inputs);
}

/* The numbers from `first_deviation` on are divisors. */
static nntc_status check_numbers(nntc_reals reals, size_t first_deviation, double least, double largest) {
  for (size_t i = 0; i < reals.count; i++) {
    const double number = reals.items[i];
    if (!(fabs(number) <= largest)) return NNTC_FAIL(NNTC_BAD_DATA, "element %zu is NaN or too large", i);
    if (i >= first_deviation && number < least) {
      return NNTC_FAIL(NNTC_BAD_DATA, "element %zu is %g, but a deviation must be positive", i, number);
    }
  }
  return NNTC_OK;
}

static nntc_status keep_doubles(nntc_schema *schema, nntc_reals *list, nntc_reals reals) {
  if (reals.count) return nntc_schema_keep_reals(schema, list, reals);
  *list = reals;
  return NNTC_OK;
}

/* Whoever sets either standardization has weights that are trained already, so the targets' units are settled. */
static nntc_status set_standardization(nntc_schema *schema, nntc_reals reals, size_t inputs, nntc_reals *mean,
                                       nntc_reals *deviation) {
  if (reals.count && reals.count != 2 * inputs) {
    return NNTC_FAIL(NNTC_BAD_CALL, "it takes %zu means and then as many deviations, not %zu numbers", inputs,
                     reals.count);
  }
  NNTC_TRY(check_numbers(reals, inputs, DBL_TRUE_MIN, DBL_MAX));
  nntc_reals kept;
  NNTC_TRY(keep_doubles(schema, &kept, reals));
  schema->is_target_fixed = true;
  *mean = (nntc_reals){kept.items, kept.count / 2};
  *deviation = (nntc_reals){kept.count ? kept.items + inputs : NULL, kept.count / 2};
  return NNTC_OK;
}

static nntc_status set_channel_statistic(nntc_schema *schema, nntc_reals *list, nntc_reals reals, int64_t channels) {
  if (reals.count > 1 && reals.count != (size_t)channels) {
    return NNTC_FAIL(NNTC_BAD_CALL, "there are %zu numbers, but the input has %" PRId64 " channels", reals.count,
                     channels);
  }
  NNTC_TRY(check_numbers(reals, list == &schema->deviation ? 0 : reals.count, FLT_MIN, FLT_MAX));
  return keep_doubles(schema, list, reals);
}

static bool is_string(const value *v, const char *text) {
  return v->strings.count == 1 && strcmp(v->strings.items[0], text) == 0;
}

static nntc_status set_resize(nntc_schema *schema, const value *v) {
  const char *crop = nntc_resize_names[NNTC_CROP], *stretch = nntc_resize_names[NNTC_STRETCH];
  if (v->bytes && !is_string(v, crop) && !is_string(v, stretch)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it must be %s or %s", crop, stretch);
  }
  schema->resize = is_string(v, stretch) ? stretch : crop;
  if (!v->bytes) schema->resize = NULL;
  return NNTC_OK;
}

static nntc_status set_sample_rate(nntc_schema *schema, nntc_reals reals) {
  const double rate = reals.count ? reals.items[0] : 0;
  if (reals.count && !(reals.count == 1 && rate >= 1 && rate <= INT32_MAX && rate == floor(rate))) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it must be one positive whole number");
  }
  schema->sample_rate = (int64_t)rate;
  return NNTC_OK;
}

static nntc_status set_revision(nntc_schema *schema, const value *v) {
  if (!is_string(v, "1") && !is_string(v, "2")) return NNTC_FAIL(NNTC_BAD_DATA, "it must be 1 or 2");
  schema->is_revision_1 = is_string(v, "1");
  return NNTC_OK;
}

static nntc_status set_input_ranges(nntc_store *store, const value *v) {
  nntc_input_ranges ranges = {0};
  if (v->bytes > sizeof ranges || v->bytes % sizeof *ranges.of) {
    return NNTC_FAIL(NNTC_BAD_CALL, "it takes two floats for each of up to %d inputs", NNTC_WATCHED_INPUTS);
  }
  if (v->bytes) memcpy(&ranges, v->data, v->bytes);
  for (size_t i = 0; i < NNTC_WATCHED_INPUTS; i++) {
    const nntc_input_range range = ranges.of[i];
    if (range.least >= 0 && range.least <= range.most && range.most <= FLT_MAX) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "%g to %g is no range of magnitudes", range.least, range.most);
  }
  store->schema.input_ranges = ranges;
  store->has_warned_of_input_range = false;
  return NNTC_OK;
}

static nntc_status set_formulas(nntc_compiled_model *model, const value *v) {
  if (v->strings.count != 1) return NNTC_FAIL(NNTC_BAD_CALL, "it takes one string");
  nntc_formulas formulas = nntc_settings_of(model)->formulas;
  NNTC_TRY(nntc_apply_formula_record(v->strings.items[0], &formulas));
  return nntc_reconfigure(model, (nntc_change){.formulas = &formulas});
}

static bool has_preprocessing(const nntc_schema *schema) {
  return schema->column_mean.count || schema->mean.count || schema->deviation.count;
}

static nntc_status set_in_schema(nntc_splits *splits, entry which, value *v) {
  nntc_schema *schema = &splits->store->schema;
  const nntc_ports inputs = splits->module->ports[NNTC_PORT_INPUT];
  const size_t elements = (size_t)nntc_ports_elements(inputs);
  const int64_t channels = inputs.count ? nntc_image_channels(&inputs.items->info) : 0;
  switch (which) {
    case CLASSES: return set_classes(schema, v, nntc_class_capacity(splits->module->ports[NNTC_PORT_OUTPUT].items));
    case TABLE_ENCODING: return set_table_encoding(schema, v, elements);
    case COLUMNS: return set_columns(schema, v, elements);
    case STANDARDIZATION:
      return set_standardization(schema, v->doubles, elements, &schema->column_mean, &schema->column_deviation);
    case TARGET_STANDARDIZATION:
      return set_standardization(schema, v->doubles,
                                 (size_t)splits->module->ports[NNTC_PORT_OUTPUT].items->info.elements,
                                 &schema->target_mean, &schema->target_deviation);
    case IMAGE_MEAN: return set_channel_statistic(schema, &schema->mean, v->doubles, channels);
    case IMAGE_DEVIATION: return set_channel_statistic(schema, &schema->deviation, v->doubles, channels);
    case IMAGE_RESIZE: return set_resize(schema, v);
    case SAMPLE_RATE: return set_sample_rate(schema, v->doubles);
    default: return set_revision(schema, v);
  }
}

/* Afterwards the schema counts as that of loaded weights, and so comes before [train_set]. But a standardization that
 * [train_set] asks for, and has yet to supply, is not waived by setting something else. */
static nntc_status change_schema(nntc_splits *splits, entry which, value *v) {
  nntc_schema *schema = &splits->store->schema;
  const bool had_preprocessing = has_preprocessing(schema);
  const bool awaits_standardization = !schema->is_loaded && splits->configs[NNTC_TRAIN_SET].options.standardize &&
                                      !schema->column_mean.count && which != STANDARDIZATION;
  NNTC_TRY(set_in_schema(splits, which, v));

  if (!had_preprocessing && has_preprocessing(schema)) schema->is_revision_1 = false;
  if (!schema->resize && (schema->mean.count || schema->deviation.count)) schema->resize = nntc_resize_names[NNTC_CROP];
  schema->is_loaded = !nntc_schema_is_empty(schema) && !awaits_standardization;
  nntc_splits_close_described(splits);
  return NNTC_OK;
}

static nntc_status set_entry(nntc_compiled_model *model, entry which, value *v) {
  if (which == INPUT_RANGES) return set_input_ranges(model->store, v);
  NNTC_TRY(entries[which].type == NNTC_ENTRY_STRINGS ? split_strings(v) : split_doubles(v));
  return which == FORMULAS ? set_formulas(model, v) : change_schema(nntc_splits_of(model), which, v);
}

nntc_status nntc_set_data_entry(nntc_compiled_model *model, size_t index, const void *data, size_t bytes) {
  value v = {{.context = model->context}, data, bytes};
  const nntc_status status = set_entry(model, (entry)index, &v);
  nntc_region_release(&v.work);
  return status;
}
