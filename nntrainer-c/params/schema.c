#include "nntrainer-c/params/schema.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

#include "base/keys.h"
#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/formats/json.h"

enum { REVISION = 2 };

static const struct {
  const char *name;
  size_t offset;
  bool holds_texts, divides;
} lists[] = {
    {"classes", offsetof(nntc_schema, classes), .holds_texts = true},
    {"columns", offsetof(nntc_schema, columns), .holds_texts = true},
    {"column_mean", offsetof(nntc_schema, column_mean)},
    {"column_deviation", offsetof(nntc_schema, column_deviation), .divides = true},
    {"target_mean", offsetof(nntc_schema, target_mean)},
    {"target_deviation", offsetof(nntc_schema, target_deviation), .divides = true},
    {"mean", offsetof(nntc_schema, mean)},
    {"deviation", offsetof(nntc_schema, deviation), .divides = true},
};

void nntc_schema_clear(nntc_schema *schema) {
  nntc_region_release(&schema->region);
  *schema = (nntc_schema){.region = schema->region};
}

bool nntc_schema_is_empty(const nntc_schema *schema) {
  return !schema->classes.count && !schema->columns.count && !schema->column_mean.count && !schema->resize &&
         !schema->table.count && !schema->target_mean.count && !schema->sample_rate;
}

nntc_status nntc_schema_keep_texts(nntc_schema *schema, nntc_texts *list, nntc_texts texts) {
  bool same = list->count == texts.count;
  for (size_t i = 0; same && i < texts.count; i++) same = strcmp(list->items[i], texts.items[i]) == 0;
  if (same) return NNTC_OK;
  const char **items = NNTC_NEW(&schema->region, const char *, texts.count);
  if (!items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < texts.count; i++) {
    items[i] = nntc_region_text(&schema->region, texts.items[i], strlen(texts.items[i]));
    if (!items[i]) return NNTC_NO_MEMORY;
  }
  *list = (nntc_texts){items, texts.count};
  return NNTC_OK;
}

nntc_status nntc_schema_keep_reals(nntc_schema *schema, nntc_reals *list, nntc_reals reals) {
  const double *items = nntc_region_copy(&schema->region, reals.items, reals.count * sizeof *items);
  if (items) *list = (nntc_reals){items, reals.count};
  return items ? NNTC_OK : NNTC_NO_MEMORY;
}

static bool add_list(json_t *object, const nntc_schema *schema, size_t which) {
  const void *field = (const char *)schema + lists[which].offset;
  const nntc_texts *texts = lists[which].holds_texts ? field : NULL;
  const nntc_reals *reals = field;
  const size_t count = texts ? texts->count : reals->count;
  if (!count) return true;
  json_t *array = json_array();
  bool added = json_object_set_new(object, lists[which].name, array) == 0;
  for (size_t i = 0; added && i < count; i++) {
    added = json_array_append_new(array, texts ? json_string(texts->items[i]) : json_real(reals->items[i])) == 0;
  }
  return added;
}

nntc_status nntc_json_to_text(json_t *value, nntc_region *region, const char **text) {
  const nntc_locale_guard guard = nntc_enter_c_locale();
  const size_t length = value ? json_dumpb(value, NULL, 0, JSON_COMPACT) : 0;
  char *room = length ? NNTC_NEW(region, char, length + 1) : NULL;
  const bool done = room && json_dumpb(value, room, length, JSON_COMPACT) == length;
  nntc_leave_c_locale(guard);
  json_decref(value);
  *text = room;
  return done ? NNTC_OK : NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
}

nntc_status nntc_schema_format(const nntc_schema *schema, nntc_region *region, const char **text) {
  json_t *object = json_pack("{s:s*}", "resize", schema->resize);
  bool done = object;
  *text = NULL;
  for (size_t i = 0; done && i < NNTC_COUNT(lists); i++) done = add_list(object, schema, i);
  if (done && schema->table.count) {
    done = json_object_set_new(object, "table", nntc_table_encoding_to_json(&schema->table)) == 0;
  }
  if (done && schema->sample_rate) {
    done = json_object_set_new(object, "sample_rate", json_integer(schema->sample_rate)) == 0;
  }
  const bool is_empty = !json_object_size(object);
  if (done && !schema->is_revision_1) done = json_object_set_new(object, "revision", json_integer(REVISION)) == 0;
  if (done && !is_empty) return nntc_json_to_text(object, region, text);
  json_decref(object);
  return done ? NNTC_OK : NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
}

static nntc_status fail_malformed(void) { return NNTC_FAIL(NNTC_BAD_DATA, "its " NNTC_SCHEMA_KEY " is malformed"); }

static nntc_status parse_text(nntc_schema *schema, const json_t *item, const char **text) {
  if (!json_is_string(item)) return fail_malformed();
  *text = nntc_region_text(&schema->region, json_string_value(item), json_string_length(item));
  return *text ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status parse_list(nntc_schema *schema, const json_t *array, size_t which) {
  const size_t count = json_array_size(array);
  void *field = (char *)schema + lists[which].offset;
  if (!count) return array && !json_is_array(array) ? fail_malformed() : NNTC_OK;
  if (lists[which].holds_texts) {
    const char **texts = NNTC_NEW(&schema->region, const char *, count);
    if (!texts) return NNTC_NO_MEMORY;
    for (size_t i = 0; i < count; i++) NNTC_TRY(parse_text(schema, json_array_get(array, i), &texts[i]));
    *(nntc_texts *)field = (nntc_texts){texts, count};
    return NNTC_OK;
  }
  double *reals = NNTC_NEW(&schema->region, double, count);
  if (!reals) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    reals[i] = json_number_value(json_array_get(array, i));
    if (!json_is_number(json_array_get(array, i)) || (lists[which].divides && reals[i] <= 0)) return fail_malformed();
  }
  *(nntc_reals *)field = (nntc_reals){reals, count};
  return NNTC_OK;
}

static nntc_status parse_object(nntc_schema *schema, const json_t *object) {
  if (!json_is_object(object)) return fail_malformed();
  schema->is_revision_1 = json_integer_value(json_object_get(object, "revision")) < REVISION;
  const json_t *resize = json_object_get(object, "resize");
  if (resize) NNTC_TRY(parse_text(schema, resize, &schema->resize));
  for (size_t i = 0; i < NNTC_COUNT(lists); i++) {
    NNTC_TRY(parse_list(schema, json_object_get(object, lists[i].name), i));
  }
  const json_t *rate = json_object_get(object, "sample_rate");
  schema->sample_rate = json_integer_value(rate);
  if (rate && (schema->sample_rate < 1 || schema->sample_rate > INT32_MAX)) return fail_malformed();
  const json_t *table = json_object_get(object, "table");
  if (table) NNTC_TRY(nntc_table_encoding_from_json(table, &schema->region, &schema->table));
  if (table && schema->columns.count && schema->columns.count != schema->table.count) return fail_malformed();
  if (schema->target_mean.count != schema->target_deviation.count) return fail_malformed();
  return schema->column_mean.count == schema->column_deviation.count ? NNTC_OK : fail_malformed();
}

nntc_status nntc_schema_parse(nntc_schema *schema, const char *text) {
  json_t *object;
  if (nntc_json_parse(text, strlen(text), &object) == NNTC_NO_MEMORY) return NNTC_NO_MEMORY;
  const nntc_status status = parse_object(schema, object);
  json_decref(object);
  return status;
}

/* Readers of versions 1 and 2 would not normalize arrays. Those of version 3 would take a table's cells as they are,
 * and leave predictions standardized. */
nntc_status nntc_schema_file_version(const nntc_context *context, const char *text, const char **version) {
  nntc_schema schema = {.region.context = context};
  const nntc_status status = text ? nntc_schema_parse(&schema, text) : NNTC_OK;
  *version = nntc_schema_normalizes_arrays(&schema) ? "3" : NULL;
  if (schema.target_mean.count || !nntc_table_encoding_is_plain(&schema.table)) *version = "4";
  nntc_schema_clear(&schema);
  return status;
}

nntc_status nntc_input_ranges_format(const nntc_input_ranges *ranges, nntc_region *region, const char **text) {
  char list[NNTC_WATCHED_INPUTS * sizeof ",1.23456789e+38,1.23456789e+38"], *end = list;
  size_t count = NNTC_WATCHED_INPUTS;
  while (count && ranges->of[count - 1].most == 0) count--;
  *text = NULL;
  if (!count) return NNTC_OK;
  const nntc_locale_guard guard = nntc_enter_c_locale();
  for (size_t i = 0; i < count; i++) end += sprintf(end, ",%.9g,%.9g", ranges->of[i].least, ranges->of[i].most);
  nntc_leave_c_locale(guard);
  *text = nntc_region_text(region, list + 1, (size_t)(end - list - 1));
  return *text ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_input_ranges_parse(nntc_input_ranges *ranges, nntc_region *region, const char *text) {
  static const nntc_key key = {.parse = nntc_parse_reals_key};
  nntc_reals list = {0};
  const nntc_status status = nntc_key_assign(&key, text, region, &list);
  if (status == NNTC_NO_MEMORY) return status;
  bool is_valid = status == NNTC_OK && list.count % 2 == 0;
  for (size_t i = 0; is_valid && i < list.count / 2 && i < NNTC_WATCHED_INPUTS; i++) {
    ranges->of[i] = (nntc_input_range){(float)list.items[2 * i], (float)list.items[2 * i + 1]};
    is_valid = ranges->of[i].least >= 0 && ranges->of[i].least <= ranges->of[i].most && ranges->of[i].most <= FLT_MAX;
  }
  return is_valid ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "its " NNTC_INPUT_RANGES_KEY " is malformed");
}
