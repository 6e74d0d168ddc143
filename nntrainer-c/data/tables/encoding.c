#include "nntrainer-c/data/tables/encoding.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/data/tables/cells.h"

/* An embedding's categories are counted this far even if it has fewer rows, so that the error can say how many it
 * needs.
 */
enum { MIN_COUNTED_CATEGORIES = 1 << 16, MAX_CATEGORY_BYTES = 255 };

typedef struct {
  const char *name;
  int64_t count;
} category;

typedef struct {
  nntc_column_encoding encoding;
  bool is_listed; /* A key says that it holds categories. */
  NNTC_LIST(category) categories;
  nntc_name_index by_name;
  int64_t cells; /* Those of the training rows that are not missing. */
  bool overflows, has_mixed_case;
} column_fit;

typedef struct {
  nntc_table_reader *reader;
  const nntc_table_survey *survey;
  nntc_ports ports;
  column_fit *columns;                    /* By input, in the file's order. */
  size_t *input_number;                   /* By column of the file: its place among the inputs from 1, or 0. */
  nntc_column_list embedded, categorical; /* These index the inputs. */
  int64_t largest_embedding;
} fitter;

static int64_t rows_of(const nntc_table_reader *reader) { return nntc_max(reader->use.window, 1); }

static nntc_column_title title_of(const fitter *f, const column_fit *c) {
  return nntc_title_of_column(f->reader, (size_t)c->encoding.position);
}

static nntc_status take_listed(fitter *f, nntc_texts words, nntc_column_type type) {
  for (size_t i = 0, column; i < words.count; i++) {
    NNTC_TRY(nntc_find_column(&f->reader->table, &f->reader->columns, words.items[i], &column));
    if (!f->input_number[column]) return NNTC_FAIL(NNTC_BAD_DATA, "'%s' is not an input", words.items[i]);
    const size_t input = f->input_number[column] - 1;
    column_fit *c = &f->columns[input];
    if (c->encoding.type == NNTC_COLUMN_INDEX) return NNTC_FAIL(NNTC_BAD_DATA, "'%s' is listed twice", words.items[i]);
    c->encoding.type = type;
    c->is_listed = true;
    if (type == NNTC_COLUMN_INDEX) NNTC_TRY(NNTC_APPEND(&f->reader->region, &f->embedded, input));
  }
  return NNTC_OK;
}

/* Without the key, embeddings take the columns of categories if they have room for just those. */
static nntc_status choose_embedded(fitter *f) {
  int64_t places = 0;
  bool takes_any_number = false;
  for (const nntc_port *port = f->ports.items; port < f->ports.items + f->ports.count; port++) {
    f->largest_embedding = nntc_max(f->largest_embedding, port->indices);
    if (port->indices) places += port->info.elements / rows_of(f->reader);
    takes_any_number |= port->indices && !port->info.elements;
  }
  const int64_t count = (int64_t)(f->embedded.count ? f->embedded.count : f->categorical.count);
  const bool fits = takes_any_number ? count > places : count == places;
  if (f->embedded.count && !fits) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "embedding_columns lists %" PRId64 " columns, but the embeddings take %" PRId64,
                     count, places + takes_any_number);
  }
  if (f->embedded.count || !fits) return NNTC_OK;
  f->embedded = f->categorical;
  for (size_t i = 0; i < f->embedded.count; i++) f->columns[f->embedded.items[i]].encoding.type = NNTC_COLUMN_INDEX;
  return NNTC_OK;
}

static nntc_status choose_types(fitter *f) {
  nntc_table_reader *r = f->reader;
  for (size_t i = 0; i < r->columns.inputs.count; i++) {
    const size_t column = r->columns.inputs.items[i];
    const nntc_column_survey *survey = &f->survey->inputs[column];
    if (!nntc_present_cells(survey)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "%s has no values; list it under ignore_columns",
                       nntc_title_of_column(r, column).text);
    }
    f->columns[i].encoding = (nntc_column_encoding){nntc_infer_column_type(survey), (int64_t)column, NAN};
    f->input_number[column] = i + 1;
  }
  NNTC_TRY_IN(take_listed(f, r->source->options->categorical_columns, NNTC_COLUMN_ONE_HOT), "categorical_columns");
  NNTC_TRY_IN(take_listed(f, r->source->options->embedding_columns, NNTC_COLUMN_INDEX), "embedding_columns");
  for (size_t i = 0; i < r->columns.inputs.count; i++) {
    if (nntc_has_categories(&f->columns[i].encoding)) NNTC_TRY(NNTC_APPEND(&r->region, &f->categorical, i));
  }
  return choose_embedded(f);
}

static size_t category_limit(const fitter *f, const column_fit *c) {
  if (c->encoding.type == NNTC_COLUMN_ONE_HOT) return NNTC_MAX_ONE_HOT_CATEGORIES;
  return (size_t)nntc_max(f->largest_embedding, MIN_COUNTED_CATEGORIES);
}

static nntc_status count_category(const fitter *f, column_fit *c, const char *cell) {
  nntc_region *region = &f->reader->region;
  nntc_text_buffer buffer;
  const char *name = nntc_category_name(cell, &buffer);
  size_t at;
  c->cells++;
  if (nntc_name_index_find(&c->by_name, name, &at)) {
    category *known = &c->categories.items[at];
    known->count++;
    if (c->has_mixed_case || strcmp(known->name, name) == 0) return NNTC_OK;
    c->has_mixed_case = true;
    nntc_warn(region->context, "%s: '%s' and '%s' in %s are one category", f->reader->source->input_paths[0],
              known->name, name, title_of(f, c).text);
    return NNTC_OK;
  }
  c->overflows = c->categories.count == category_limit(f, c) || strlen(name) > MAX_CATEGORY_BYTES;
  if (c->overflows) return NNTC_OK;
  name = nntc_region_text(region, name, strlen(name));
  if (!name) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_name_index_add(&c->by_name, region, name, c->categories.count));
  return NNTC_APPEND_FREEING(region, &c->categories, (category){name, 1});
}

static nntc_status count_categories_in_row(void *self) {
  const fitter *f = self;
  const nntc_table_reader *r = f->reader;
  for (size_t i = 0; r->row.is_used && !r->row.is_held_out && i < f->categorical.count; i++) {
    column_fit *c = &f->columns[f->categorical.items[i]];
    const char *cell = nntc_cell_text(&r->records, (size_t)c->encoding.position);
    if (!c->overflows && !nntc_is_missing_cell(cell)) NNTC_TRY(count_category(f, c, cell));
  }
  return NNTC_OK;
}

/* A model can learn nothing from values that seldom recur. */
static bool is_free_text(const column_fit *c) {
  enum { MIN_TO_JUDGE = 10 };
  if (c->encoding.type != NNTC_COLUMN_ONE_HOT || c->is_listed) return false;
  return c->overflows || (c->categories.count > MIN_TO_JUDGE && 2 * (int64_t)c->categories.count > c->cells);
}

static bool numbers_the_rows(const fitter *f, const column_fit *c) {
  const nntc_column_survey *s = &f->survey->inputs[c->encoding.position];
  return c->encoding.type == NNTC_COLUMN_NUMBER && !s->has_fractions && s->numbers >= 10 &&
         10 * s->steps_of_one >= 9 * (s->numbers - 1);
}

/* Returns the word by which a key can list the column. */
static const char *key_word_for(const nntc_table_reader *r, size_t column, char digits[24]) {
  const char *name = r->table.names ? r->table.names[column] : "";
  const bool is_usable = *name && !strpbrk(name, ",;#\"\n") && !nntc_parse_integer(name, &(int64_t){0});
  if (is_usable && !r->columns.has_duplicate[column]) return name;
  (void)snprintf(digits, 24, "%zu", column + 1);
  return digits;
}

/* Row numbers alone may be meant as an input, but are listed along with the rest. */
static nntc_status refuse_free_text(const fitter *f) {
  char listing[NNTC_MESSAGE_BYTES / 2] = "", digits[24];
  size_t count = 0;
  bool has_any = false;
  for (const column_fit *c = f->columns; c < f->columns + f->reader->columns.inputs.count; c++) {
    has_any |= is_free_text(c);
    if (!is_free_text(c) && !numbers_the_rows(f, c)) continue;
    nntc_list_item(listing, sizeof listing, ", ", key_word_for(f->reader, (size_t)c->encoding.position, digits));
    count++;
  }
  if (!has_any) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "%zu column%s free text or ids, or over %d categories: %s ignore_columns%s %s; categorical_columns "
                   "or embedding_columns keeps one as categories",
                   count, count > 1 ? "s hold" : " holds", NNTC_MAX_ONE_HOT_CATEGORIES,
                   f->reader->source->options->ignore_columns.count ? "add to" : "set",
                   f->reader->source->options->ignore_columns.count ? ":" : " =", listing);
}

static int compare_categories(const void *a, const void *b) {
  return strcmp(((const category *)a)->name, ((const category *)b)->name);
}

/* The categories are sorted, so that the order of the rows does not matter. The most common fills a missing cell. */
static nntc_status finish_categories(const fitter *f, column_fit *c) {
  const size_t count = c->categories.count;
  if (!count && !c->overflows) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s has no values in the rows that train", title_of(f, c).text);
  }
  if (c->overflows && count < category_limit(f, c)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: a category has at most %d bytes", title_of(f, c).text, MAX_CATEGORY_BYTES);
  }
  if (c->overflows) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s has over %zu categories; %s, or list it under ignore_columns",
                     title_of(f, c).text, count,
                     c->encoding.type == NNTC_COLUMN_INDEX ? "raise in_dim" : "feed it to an embedding");
  }
  const char **names = NNTC_NEW(&f->reader->region, const char *, count);
  if (!names) return NNTC_NO_MEMORY;
  qsort(c->categories.items, count, sizeof(category), compare_categories);
  size_t most_common = 0;
  for (size_t i = 0; i < count; i++) {
    names[i] = c->categories.items[i].name;
    if (c->categories.items[i].count > c->categories.items[most_common].count) most_common = i;
  }
  c->encoding.categories = (nntc_texts){names, count};
  c->encoding.fill = (double)most_common;
  return NNTC_OK;
}

/* Embedded columns go to the inputs that take indices, and the others to the rest. Columns that share an embedding take
 * one range of its rows after another. */
static void arrange(const fitter *f, nntc_table_encoding *encoding) {
  const size_t count = f->reader->columns.inputs.count;
  int64_t spare = 0, room = 0;
  for (size_t i = 0; i < count; i++) spare += nntc_column_elements(&f->columns[i].encoding);
  spare -= nntc_ports_elements(f->ports) / rows_of(f->reader);
  size_t embedded = 0, other = 0;
  for (size_t port = 0; f->embedded.count && port < f->ports.count; port++) {
    const nntc_port *p = &f->ports.items[port];
    const int64_t elements = p->info.elements ? p->info.elements / rows_of(f->reader) : spare;
    for (int64_t i = 0, first_index = 0; p->indices && i < elements && embedded < f->embedded.count; i++) {
      nntc_column_encoding *column = &f->columns[f->embedded.items[embedded++]].encoding;
      column->first_index = first_index;
      first_index += 1 + (int64_t)column->categories.count;
      encoding->columns[encoding->count++] = *column;
    }
    for (room += p->indices ? 0 : elements; room > 0 && other < count; other++) {
      if (f->columns[other].encoding.type == NNTC_COLUMN_INDEX) continue;
      encoding->columns[encoding->count++] = f->columns[other].encoding;
      room -= nntc_column_elements(&f->columns[other].encoding);
    }
  }

  /* What is left over here makes the encoding fail to match the ports, unless nothing is embedded. */
  while (embedded < f->embedded.count)
    encoding->columns[encoding->count++] = f->columns[f->embedded.items[embedded++]].encoding;
  for (; other < count; other++) {
    if (f->columns[other].encoding.type != NNTC_COLUMN_INDEX)
      encoding->columns[encoding->count++] = f->columns[other].encoding;
  }
}

nntc_status nntc_name_columns(const nntc_table_reader *r, const nntc_column_list *columns, nntc_region *region,
                              nntc_texts *words) {
  const char **items = NNTC_NEW(region, const char *, columns->count + 1);
  if (!items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < columns->count; i++) {
    char digits[24];
    const char *word = key_word_for(r, columns->items[i], digits);
    items[i] = nntc_region_text(region, word, strlen(word));
    if (!items[i]) return NNTC_NO_MEMORY;
  }
  *words = (nntc_texts){items, columns->count};
  return NNTC_OK;
}

static nntc_status describe_file(const fitter *f, nntc_table_encoding *encoding) {
  nntc_table_reader *r = f->reader;
  int64_t *labels = NNTC_NEW(&r->region, int64_t, r->columns.labels.count + 1);
  if (!labels) return NNTC_NO_MEMORY;
  encoding->label_positions.items = labels;
  for (size_t i = 0; i < r->columns.labels.count; i++) {
    const size_t column = r->columns.labels.items[i];
    if (!f->input_number[column]) labels[encoding->label_positions.count++] = (int64_t)column;
    f->input_number[column] = 1; /* A forecast may list a label twice. */
  }
  NNTC_TRY(nntc_name_columns(r, &r->columns.labels, &r->region, &encoding->label_columns));
  return nntc_name_columns(r, &r->columns.recordings, &r->region, &encoding->recording_columns);
}

static nntc_status start_encoding(const nntc_table_reader *r, nntc_region *region, nntc_table_encoding *encoding) {
  *encoding = (nntc_table_encoding){NNTC_NEW(region, nntc_column_encoding, r->columns.inputs.count),
                                    .file_columns = (int64_t)r->table.width, .window = r->use.window,
                                    .stride = r->use.stride, .horizon = r->use.horizon};
  return encoding->columns ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_fit_encoding(nntc_table_reader *r, const nntc_table_survey *survey, nntc_table_encoding *encoding) {
  fitter f = {r, survey, r->source->input_ports, NNTC_NEW(&r->region, column_fit, r->columns.inputs.count),
              NNTC_NEW(&r->region, size_t, r->table.width)};
  if (!f.columns || !f.input_number) return NNTC_NO_MEMORY;
  NNTC_TRY(choose_types(&f));
  if (f.categorical.count) NNTC_TRY(nntc_reader_for_each_row(r, count_categories_in_row, &f));
  NNTC_TRY(refuse_free_text(&f));
  for (size_t i = 0; i < f.categorical.count; i++) NNTC_TRY(finish_categories(&f, &f.columns[f.categorical.items[i]]));

  NNTC_TRY(start_encoding(r, &r->region, encoding));
  arrange(&f, encoding);
  for (size_t i = 0; i < encoding->count; i++) r->columns.inputs.items[i] = (size_t)encoding->columns[i].position;
  return describe_file(&f, encoding);
}

nntc_status nntc_plain_encoding(const nntc_table_reader *r, nntc_region *region, nntc_table_encoding *encoding) {
  NNTC_TRY(start_encoding(r, region, encoding));
  for (size_t i = 0; i < r->columns.inputs.count; i++) {
    encoding->columns[encoding->count++] = (nntc_column_encoding){NNTC_COLUMN_NUMBER, (int64_t)i, NAN};
  }
  return NNTC_OK;
}

static nntc_status check_elements(const nntc_table_reader *r, const nntc_table_encoding *encoding) {
  const nntc_ports ports = r->source->input_ports;
  const int64_t given = nntc_encoded_sample_elements(encoding), needed = nntc_ports_elements(ports);
  for (size_t i = 0; given == needed && i < ports.count; i++) {
    if (ports.items[i].info.elements % rows_of(r) == 0) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "layer '%s' takes %s, which is no window of %" PRId64 " rows",
                     ports.items[i].info.layer, nntc_shape_format(&ports.items[i].info.shape).text, rows_of(r));
  }
  if (given == needed) return NNTC_OK;
  if (given == (int64_t)encoding->count) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%zu of its %zu columns are left for the inputs, but the model takes %" PRId64 "%s",
                     encoding->count, r->table.width, needed,
                     given > needed ? "; list the others under ignore_columns" : "");
  }
  char listing[NNTC_MESSAGE_BYTES / 2] = "", item[sizeof(nntc_column_title) + 32];
  for (size_t i = 0; i < encoding->count; i++) {
    const int64_t elements = nntc_column_elements(&encoding->columns[i]);
    if (elements == 1) continue;
    (void)snprintf(item, sizeof item, "; %s gives %" PRId64, nntc_title_of_column(r, r->columns.inputs.items[i]).text,
                   elements);
    nntc_list_item(listing, sizeof listing, "", item);
  }
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "a sample has %" PRId64 " elements, but the model takes %" PRId64
                   "%s; without input_shape, the first layer fits the table",
                   given, needed, listing);
}

static nntc_status check_indices(const nntc_table_reader *r, const nntc_table_encoding *encoding, size_t input,
                                 const nntc_port *port) {
  const nntc_column_encoding *column = &encoding->columns[input];
  const nntc_column_title title = nntc_title_of_column(r, r->columns.inputs.items[input]);
  if ((column->type == NNTC_COLUMN_INDEX) != (port->indices != 0)) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "%s would go to layer '%s', which takes %s; embedding_columns lists those for embeddings",
                     title.text, port->info.layer, port->indices ? "indices" : "numbers");
  }
  if (!port->indices || column->first_index + (int64_t)column->categories.count < port->indices) return NNTC_OK;
  int64_t rows = column->first_index + 1 + (int64_t)column->categories.count;
  for (const nntc_column_encoding *next = column + 1; next < encoding->columns + encoding->count; next++) {
    if (next->first_index != rows) break;
    rows += 1 + (int64_t)next->categories.count;
  }
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "%s has %zu categories, and the embedding of layer '%s' needs in_dim = %" PRId64 " in all",
                   title.text, column->categories.count, port->info.layer, rows);
}

nntc_status nntc_match_encoding_to_ports(const nntc_table_reader *r, const nntc_table_encoding *encoding,
                                         const nntc_port **ports) {
  NNTC_TRY(check_elements(r, encoding));
  const nntc_port *port = r->source->input_ports.items;
  int64_t used = 0;
  for (size_t i = 0; i < encoding->count; i++) {
    for (; used >= port->info.elements / rows_of(r); port++) used -= port->info.elements / rows_of(r);
    ports[i] = port;
    used += nntc_column_elements(&encoding->columns[i]);
    if (encoding->columns[i].type != NNTC_COLUMN_NUMBER) NNTC_TRY(check_indices(r, encoding, i, port));
  }
  return NNTC_OK;
}
