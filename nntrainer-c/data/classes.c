#include "nntrainer-c/data/classes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "base/unicode.h"

enum { UNNUMBERED = -1 };

int64_t nntc_class_capacity(const nntc_port *port) { return nntc_max(nntc_port_classes(port), 2); }

nntc_texts nntc_known_classes(const nntc_data_source *source) {
  return source->options->classes.count ? source->options->classes : source->schema->classes;
}

/* Finds the name's position, or else its insertion point. */
static bool find(const nntc_classes *classes, const char *name, size_t *place) {
  nntc_text_buffer buffer;
  name = nntc_normalize(name, &buffer);
  size_t low = 0, high = classes->seen.count;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (strcmp(classes->seen.items[middle].name, name) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  *place = low;
  return low < classes->seen.count && strcmp(classes->seen.items[low].name, name) == 0;
}

/* The others are listed, since one of them may be a misspelling. */
static nntc_status fail_too_many(const nntc_classes *classes, const nntc_port *port, const char *name) {
  char listing[NNTC_MESSAGE_BYTES / 4] = "";
  for (size_t i = 0; i < classes->seen.count; i++) {
    nntc_list_item(listing, sizeof listing, "', '", classes->seen.items[i].name);
  }
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "with '%s' there are %zu classes, but layer '%s' has room for %zu; the others are '%s'", name,
                   classes->seen.count + 1, port->info.layer, classes->seen.count, listing);
}

nntc_status nntc_classes_add(nntc_classes *classes, nntc_dataset *dataset, const char *name, int64_t *seen_index) {
  const nntc_port *port = dataset->source.label_ports.items;
  nntc_text_buffer buffer;
  size_t place;
  name = nntc_normalize(name, &buffer);
  if (strlen(name) > NNTC_MAX_CLASS_NAME_BYTES) {
    return NNTC_FAIL(NNTC_BAD_DATA, "a class name has at most %d bytes", NNTC_MAX_CLASS_NAME_BYTES);
  }
  if (!find(classes, name, &place)) {
    if (!nntc_is_utf8(name)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "the class name '%s' is not UTF-8; save it as UTF-8", name);
    }
    const size_t count = classes->seen.count;
    const nntc_class fresh = {nntc_region_text(&dataset->region, name, strlen(name)), (int64_t)count};
    if (fresh.seen_index == nntc_class_capacity(port)) return fail_too_many(classes, port, name);
    if (!fresh.name) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(&dataset->region, &classes->seen, fresh));
    memmove(classes->seen.items + place + 1, classes->seen.items + place, (count - place) * sizeof fresh);
    classes->seen.items[place] = fresh;
  }
  *seen_index = classes->seen.items[place].seen_index;
  return NNTC_OK;
}

static nntc_status fail_unknown(const char *name, nntc_texts known) {
  nntc_suggestion suggestion = {.unknown = name};
  for (size_t i = 0; i < known.count; i++) nntc_suggestion_offer(&suggestion, known.items[i]);
  (void)nntc_fail_unknown("class", &suggestion);
  return NNTC_BAD_DATA;
}

static bool is_seen(const nntc_classes *classes, const char *name) { return find(classes, name, &(size_t){0}); }

/* Returns the non-negative integer that a name spells, or else -1. */
static int64_t number_in(const char *name) {
  double number;
  const bool is_whole = nntc_parse_real(name, &number) && number >= 0 && number < 0x1p53 && number == floor(number);
  return is_whole ? (int64_t)number : -1;
}

bool nntc_classes_are_indices(nntc_texts names) {
  for (size_t i = 0; i < names.count; i++) {
    if (number_in(names.items[i]) != (int64_t)i) return false;
  }
  return true;
}

/* Returns the largest number among the names, or -1 unless all of them are numbers. */
static int64_t largest_number(const nntc_classes *classes) {
  int64_t largest = -1;
  for (size_t i = 0; i < classes->seen.count; i++) {
    const int64_t number = number_in(classes->seen.items[i].name);
    if (number < 0) return -1;
    largest = nntc_max(largest, number);
  }
  return largest;
}

static int compare_numbers(const void *left, const void *right) {
  const nntc_class *a = left, *b = right;
  const int64_t difference = number_in(a->name) - number_in(b->name);
  return difference ? (difference > 0) - (difference < 0) : strcmp(a->name, b->name);
}

/* Each class takes the output that its name says. Outputs in between are named by their numbers. */
static nntc_status number_by_names(nntc_classes *classes, nntc_dataset *dataset, nntc_texts known, size_t count) {
  const char **names = NNTC_NEW(&dataset->region, const char *, count);
  if (!names) return NNTC_NO_MEMORY;
  for (const nntc_class *c = classes->seen.items; c < classes->seen.items + classes->seen.count; c++) {
    classes->numbers[c->seen_index] = number_in(c->name);
    names[classes->numbers[c->seen_index]] = c->name;
  }
  for (size_t i = 0; i < count; i++) {
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%zu", i);
    if (i < known.count) names[i] = known.items[i];
    if (!names[i]) names[i] = nntc_region_text(&dataset->region, digits, (size_t)length);
    if (!names[i]) return NNTC_NO_MEMORY;
  }
  nntc_schema *schema = dataset->source.schema;
  return dataset->source.trains ? nntc_schema_keep_texts(schema, &schema->classes, (nntc_texts){names, count})
                                : NNTC_OK;
}

/* New classes take the free outputs first, and then those of classes that the set lacks. */
static nntc_status add_new_classes(nntc_classes *classes, nntc_dataset *dataset, nntc_texts known, bool are_numbers) {
  const size_t capacity = (size_t)nntc_class_capacity(dataset->source.label_ports.items);
  const char **names = NNTC_NEW(&dataset->region, const char *, known.count + classes->seen.count);
  nntc_class *order = nntc_region_copy(&dataset->region, classes->seen.items, classes->seen.count * sizeof *order);
  if (!names || !order) return NNTC_NO_MEMORY;
  if (are_numbers) qsort(order, classes->seen.count, sizeof *order, compare_numbers);
  for (size_t i = 0; i < known.count; i++) names[i] = known.items[i];
  size_t count = known.count, reused = 0;
  for (const nntc_class *c = order; c < order + classes->seen.count; c++) {
    if (classes->numbers[c->seen_index] != UNNUMBERED) continue;
    while (count == capacity && is_seen(classes, names[reused])) reused++;
    const size_t number = count < capacity ? count++ : reused;
    if (known.count) {
      nntc_warn(dataset->region.context, "the new class '%s' takes output %zu%s%s", c->name, number,
                names[number] ? ", in place of " : "", names[number] ? names[number] : "");
    }
    names[number] = c->name;
    classes->numbers[c->seen_index] = (int64_t)number;
  }
  nntc_schema *schema = dataset->source.schema;
  return nntc_schema_keep_texts(schema, &schema->classes, (nntc_texts){names, count});
}

/* Assigns the indices of known classes, and counts how many of them the dataset has. */
static nntc_status number_known_classes(nntc_classes *classes, nntc_region *region, nntc_texts known, size_t *shared) {
  const size_t count = classes->seen.count;
  *shared = 0;
  classes->numbers = NNTC_NEW(region, int64_t, count);
  if (!classes->numbers) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) classes->numbers[i] = UNNUMBERED;
  for (size_t i = 0, place; i < known.count; i++) {
    if (!find(classes, known.items[i], &place)) continue;
    int64_t *number = &classes->numbers[classes->seen.items[place].seen_index];
    if (*number != UNNUMBERED) return NNTC_FAIL(NNTC_BAD_DATA, "the weights name the class '%s' twice", known.items[i]);
    *number = (int64_t)i;
    ++*shared;
  }
  return NNTC_OK;
}

nntc_status nntc_classes_assign_indices(nntc_classes *classes, nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  const nntc_port *port = source->label_ports.items;
  const size_t count = classes->seen.count, capacity = (size_t)nntc_class_capacity(port);
  nntc_texts known = nntc_known_classes(source);
  size_t shared;
  NNTC_TRY(number_known_classes(classes, &dataset->region, known, &shared));
  if (shared == count) return NNTC_OK;

  /* Weights that name no classes, as in a .bin file, were trained on folders in byte order, as NNTrainer has them. */
  const bool is_in_byte_order = source->trains && source->schema->is_revision_1 && !source->schema->is_loaded;
  const int64_t largest = is_in_byte_order || source->options->classes.count ? -1 : largest_number(classes);
  const bool are_indices = largest >= 0 && (size_t)largest < capacity;
  if (source->trains && !source->options->classes.count && !shared && known.count + count > capacity) {
    nntc_warn(dataset->region.context, "these classes replace the %zu that the weights were trained on", known.count);
    known.count = 0;
  }
  if (are_indices && nntc_classes_are_indices(known)) {
    return number_by_names(classes, dataset, known, nntc_max_bytes(known.count, (size_t)largest + 1));
  }

  const bool is_settled = source->options->classes.count || (known.count && !source->trains);
  for (size_t i = 0; is_settled && i < count; i++) {
    const nntc_class *c = &classes->seen.items[i];
    if (classes->numbers[c->seen_index] == UNNUMBERED) return fail_unknown(c->name, known);
  }
  if (!source->trains && count < capacity) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "it has %zu classes for the %zu outputs of layer '%s', and the weights do not name theirs; list "
                     "them in order under `classes`",
                     count, capacity, port->info.layer);
  }
  return add_new_classes(classes, dataset, known, largest >= 0);
}

nntc_status nntc_store_listed_classes(nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  const nntc_texts listed = source->options->classes, kept = source->schema->classes;
  nntc_classes distinct = {0};
  if (!listed.count || !source->label_ports.count) return NNTC_OK;
  for (size_t i = 0; i < listed.count; i++) {
    int64_t seen_index = 0;
    NNTC_TRY_IN(nntc_classes_add(&distinct, dataset, listed.items[i], &seen_index), "classes");
    if (seen_index != (int64_t)i) return NNTC_FAIL(NNTC_BAD_MODEL, "classes: '%s' is listed twice", listed.items[i]);
  }
  size_t renamed = 0;
  for (size_t i = 0, place; i < kept.count; i++) {
    if (!find(&distinct, kept.items[i], &place)) {
      renamed += i < listed.count;
    } else if (distinct.seen.items[place].seen_index != (int64_t)i) {
      return NNTC_FAIL(
          NNTC_BAD_MODEL,
          "classes: the weights have '%s' as output %zu; list the classes in their order, or leave the key out",
          kept.items[i], i);
    }
  }
  if (renamed) {
    nntc_warn(dataset->region.context, "classes: %zu of the outputs were trained under other names", renamed);
  }
  if (!renamed && listed.count < kept.count) return NNTC_OK;
  return nntc_schema_keep_texts(source->schema, &source->schema->classes, listed);
}

nntc_status nntc_check_class_indices(const nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  const nntc_texts names = source->schema->classes;
  if (!dataset->has_classes || source->kind->keys || source->options->classes.count) return NNTC_OK;
  if (source->schema->is_revision_1 || nntc_classes_are_indices(names)) return NNTC_OK;
  for (size_t i = 0; i < names.count; i++) {
    if (number_in(names.items[i]) < 0) return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "its labels may be outputs or class names, since the classes are named %s to %s; list those under "
                   "`classes`, and give labels from 0",
                   names.items[0], names.items[names.count - 1]);
}

void nntc_write_class_label(const nntc_port *port, int64_t number, float *label) {
  const int64_t width = nntc_shape_last(&port->info.shape);
  for (int64_t i = 0; i < width; i++) label[i] = (float)(width == 1 ? number : i == number);
}
