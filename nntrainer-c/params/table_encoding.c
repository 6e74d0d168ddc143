#include "nntrainer-c/params/table_encoding.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/sizes.h"

static const char *const type_names[] = {"number", "one_hot", "index", "time", "date", "date_time"};
const char *const nntc_date_order_names[] = {"auto", "day_first", "month_first", "year_first", NULL};
const char *const nntc_window_label_names[] = {"auto", "last", "majority", "mean", NULL};

int64_t nntc_column_elements(const nntc_column_encoding *column) {
  static const int64_t elements[] = {[NNTC_COLUMN_NUMBER] = 1,
                                     [NNTC_COLUMN_INDEX] = 1,
                                     [NNTC_COLUMN_TIME] = 2,
                                     [NNTC_COLUMN_DATE] = 5,
                                     [NNTC_COLUMN_DATE_TIME] = 7};
  return column->type == NNTC_COLUMN_ONE_HOT ? (int64_t)column->categories.count : elements[column->type];
}

int64_t nntc_row_elements(const nntc_table_encoding *table) {
  int64_t sum = 0;
  for (size_t i = 0; i < table->count; i++) sum += nntc_column_elements(&table->columns[i]);
  return sum;
}

int64_t nntc_encoded_sample_elements(const nntc_table_encoding *table) {
  return nntc_row_elements(table) * nntc_max(table->window, 1);
}

void nntc_encode_missing_row(const nntc_table_encoding *table, double *elements) {
  for (const nntc_column_encoding *c = table->columns; c < table->columns + table->count; c++) {
    for (int64_t i = 0; i < nntc_column_elements(c); i++)
      elements[i] = c->type == NNTC_COLUMN_ONE_HOT && (double)i == c->fill;
    if (c->type == NNTC_COLUMN_NUMBER) *elements = c->fill;
    if (c->type == NNTC_COLUMN_INDEX) *elements = (double)c->first_index + 1 + c->fill;
    elements += nntc_column_elements(c);
  }
}

/* An input of W:1:T, or of W:T where those differ, has its time last. */
bool nntc_has_time_last(const nntc_shape *shape, int64_t rows, int64_t width) {
  if (shape->rank < 2 || shape->dims[0] != width || shape->dims[shape->rank - 1] != rows) return false;
  return shape->rank > 2 || width != rows;
}

bool nntc_table_encoding_is_plain(const nntc_table_encoding *table) {
  for (size_t i = 0; i < table->count; i++) {
    if (table->columns[i].type != NNTC_COLUMN_NUMBER) return false;
    if (i && table->columns[i].position < table->columns[i - 1].position) return false;
  }
  return !table->window;
}

static bool set(json_t *object, const char *key, json_t *value) { return json_object_set_new(object, key, value) == 0; }

/* Appends an item to an array, or else releases the array and returns null. Either may be null. */
static json_t *appended(json_t *array, json_t *item) {
  if (json_array_append_new(array, item) == 0) return array;
  json_decref(array);
  return NULL;
}

static json_t *texts_to_json(nntc_texts texts) {
  json_t *array = json_array();
  for (size_t i = 0; i < texts.count; i++) array = appended(array, json_string(texts.items[i]));
  return array;
}

static json_t *column_to_json(const nntc_column_encoding *c) {
  json_t *object = json_pack("{s:s, s:I}", "type", type_names[c->type], "position", (json_int_t)c->position);
  bool done = object;
  if (c->type < NNTC_COLUMN_TIME && !isnan(c->fill)) done &= set(object, "fill", json_real(c->fill));
  if (c->categories.count) done &= set(object, "categories", texts_to_json(c->categories));
  if (c->first_index) done &= set(object, "first_index", json_integer(c->first_index));
  if (c->type >= NNTC_COLUMN_DATE) {
    done &= set(object, "first", json_real(c->first));
    done &= set(object, "last", json_real(c->last));
    done &= set(object, "date_order", json_string(nntc_date_order_names[c->date_order]));
  }
  if (done) return object;
  json_decref(object);
  return NULL;
}

json_t *nntc_table_encoding_to_json(const nntc_table_encoding *table) {
  json_t *object = json_object(), *columns = json_array(), *labels = json_array();
  for (size_t i = 0; i < table->count; i++) columns = appended(columns, column_to_json(&table->columns[i]));
  for (size_t i = 0; i < table->label_positions.count; i++) {
    labels = appended(labels, json_integer(table->label_positions.items[i]));
  }
  bool done = set(object, "inputs", columns);
  done &= set(object, "labels", labels);
  done &= set(object, "label_columns", texts_to_json(table->label_columns));
  if (table->decimal_mark) done &= set(object, "decimal_mark", json_stringn(&table->decimal_mark, 1));
  done &= set(object, "file_columns", json_integer(table->file_columns));
  if (table->window) {
    done &= set(object, "window", json_integer(table->window));
    done &= set(object, "stride", json_integer(table->stride));
    done &= set(object, "horizon", json_integer(table->horizon));
    done &= set(object, "window_label", json_string(nntc_window_label_names[table->window_label]));
    done &= set(object, "recording_columns", texts_to_json(table->recording_columns));
  }
  if (done) return object;
  json_decref(object);
  return NULL;
}

static nntc_status require(bool holds) {
  return holds ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "the encoding of the table is malformed");
}

/* A missing value is 0. */
static nntc_status parse_count(const json_t *value, int64_t most, int64_t *count) {
  *count = json_integer_value(value);
  return require((!value || json_is_integer(value)) && *count >= 0 && *count <= most);
}

static nntc_status parse_choice(const json_t *value, const char *const *names, size_t count, int *choice) {
  for (*choice = 0; json_is_string(value) && (size_t)*choice < count; ++*choice) {
    if (strcmp(json_string_value(value), names[*choice]) == 0) return NNTC_OK;
  }
  return require(false);
}

static nntc_status parse_texts(const json_t *array, nntc_region *region, nntc_texts *texts) {
  const size_t count = json_array_size(array);
  if (!count) return NNTC_OK;
  const char **items = NNTC_NEW(region, const char *, count);
  if (!items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    const json_t *item = json_array_get(array, i);
    NNTC_TRY(require(json_is_string(item)));
    items[i] = nntc_region_text(region, json_string_value(item), json_string_length(item));
    if (!items[i]) return NNTC_NO_MEMORY;
  }
  *texts = (nntc_texts){items, count};
  return NNTC_OK;
}

static nntc_status parse_column(const json_t *object, int64_t file_columns, nntc_region *region,
                                nntc_column_encoding *c) {
  const json_t *fill = json_object_get(object, "fill");
  int choice;
  NNTC_TRY(parse_choice(json_object_get(object, "type"), type_names, NNTC_COUNT(type_names), &choice));
  c->type = (nntc_column_type)choice;
  c->fill = json_is_number(fill) ? json_number_value(fill) : NAN;
  NNTC_TRY(parse_count(json_object_get(object, "position"), file_columns - 1, &c->position));
  if (c->type == NNTC_COLUMN_NUMBER || c->type == NNTC_COLUMN_TIME) return require(!(fabs(c->fill) > FLT_MAX));
  if (c->type >= NNTC_COLUMN_DATE) {
    c->first = json_number_value(json_object_get(object, "first"));
    c->last = json_number_value(json_object_get(object, "last"));
    NNTC_TRY(parse_choice(json_object_get(object, "date_order"), nntc_date_order_names, NNTC_DATE_ORDERS, &choice));
    c->date_order = (nntc_date_order)choice;
    return require(c->first <= c->last && c->first > -1e12 && c->last < 1e12);
  }
  NNTC_TRY(parse_count(json_object_get(object, "first_index"), INT32_MAX, &c->first_index));
  NNTC_TRY(parse_texts(json_object_get(object, "categories"), region, &c->categories));
  return require(c->fill >= 0 && c->fill < (double)c->categories.count && c->fill == floor(c->fill));
}

static nntc_status take_position(bool *is_taken, int64_t position) {
  NNTC_TRY(require(!is_taken[position]));
  is_taken[position] = true;
  return NNTC_OK;
}

static nntc_status parse_columns(const json_t *object, nntc_region *region, nntc_table_encoding *table) {
  const json_t *columns = json_object_get(object, "inputs"), *labels = json_object_get(object, "labels");
  table->count = json_array_size(columns);
  NNTC_TRY(require(table->count && table->file_columns));
  table->columns = NNTC_NEW(region, nntc_column_encoding, table->count);
  int64_t *positions = NNTC_NEW(region, int64_t, json_array_size(labels) + 1);
  bool *is_taken = NNTC_NEW(region, bool, (size_t)table->file_columns);
  if (!table->columns || !positions || !is_taken) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < table->count; i++) {
    NNTC_TRY(parse_column(json_array_get(columns, i), table->file_columns, region, &table->columns[i]));
    NNTC_TRY(take_position(is_taken, table->columns[i].position));
  }
  table->label_positions = (nntc_integers){positions, json_array_size(labels)};
  for (size_t i = 0; i < table->label_positions.count; i++) {
    NNTC_TRY(parse_count(json_array_get(labels, i), table->file_columns - 1, &positions[i]));
    NNTC_TRY(take_position(is_taken, positions[i]));
  }
  return NNTC_OK;
}

nntc_status nntc_table_encoding_from_json(const json_t *object, nntc_region *region, nntc_table_encoding *table) {
  nntc_table_encoding parsed = {0};
  NNTC_TRY(parse_count(json_object_get(object, "file_columns"), NNTC_MAX_COLUMNS, &parsed.file_columns));
  NNTC_TRY(parse_count(json_object_get(object, "window"), NNTC_MAX_WINDOW, &parsed.window));
  NNTC_TRY(parse_count(json_object_get(object, "stride"), NNTC_MAX_WINDOW, &parsed.stride));
  NNTC_TRY(parse_count(json_object_get(object, "horizon"), parsed.window ? NNTC_MAX_WINDOW : 0, &parsed.horizon));
  NNTC_TRY(require(!parsed.window == !parsed.stride));
  const json_t *rule = json_object_get(object, "window_label");
  int choice = NNTC_NO_LABEL_RULE;
  if (rule) NNTC_TRY(parse_choice(rule, nntc_window_label_names, NNTC_MEAN_LABEL + 1, &choice));
  parsed.window_label = (nntc_window_label)choice;
  NNTC_TRY(parse_texts(json_object_get(object, "recording_columns"), region, &parsed.recording_columns));
  NNTC_TRY(parse_texts(json_object_get(object, "label_columns"), region, &parsed.label_columns));
  const char *mark = json_string_value(json_object_get(object, "decimal_mark"));
  NNTC_TRY(require(!mark || strcmp(mark, ".") == 0 || strcmp(mark, ",") == 0));
  if (mark) parsed.decimal_mark = *mark;
  NNTC_TRY(parse_columns(object, region, &parsed));
  *table = parsed;
  return NNTC_OK;
}

nntc_status nntc_copy_table_encoding(const nntc_table_encoding *from, nntc_region *region, nntc_table_encoding *to) {
  json_t *object = nntc_table_encoding_to_json(from);
  if (!object) return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  const nntc_status status = nntc_table_encoding_from_json(object, region, to);
  json_decref(object);
  return status;
}
