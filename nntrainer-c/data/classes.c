#include "nntrainer-c/data/classes.h"

#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "base/unicode.h"

enum { UNNUMBERED = -1 };

int64_t nntc_class_capacity(const nntc_port *port) { return nntc_max(nntc_shape_last(&port->info.shape), 2); }

nntc_texts nntc_known_classes(const nntc_data_source *source) {
  return source->options->classes.count ? source->options->classes : source->schema->classes;
}

/* Gives its place, or else the place where it would go. */
static bool find(const nntc_classes *classes, const char *name, size_t *place) {
  size_t low = 0, high = classes->met.count;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (strcmp(classes->met.items[middle].name, name) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  *place = low;
  return low < classes->met.count && strcmp(classes->met.items[low].name, name) == 0;
}

/* The others are listed, since one of them may be a misspelling. */
static nntc_status fail_too_many(const nntc_classes *classes, const nntc_port *port, const char *name) {
  char listing[NNTC_MESSAGE_BYTES / 4] = "";
  for (size_t i = 0; i < classes->met.count; i++) {
    nntc_list_item(listing, sizeof listing, "', '", classes->met.items[i].name);
  }
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "with '%s' there are %zu classes, but layer '%s' has room for %zu; the others are '%s'", name,
                   classes->met.count + 1, port->info.layer, classes->met.count, listing);
}

nntc_status nntc_classes_meet(nntc_classes *classes, nntc_dataset *dataset, const char *name, int64_t *arrival) {
  const nntc_port *port = dataset->source.label_ports.items;
  char utf8[NNTC_MESSAGE_BYTES];
  size_t place;
  if (strlen(name) > NNTC_LONGEST_CLASS_NAME) {
    return NNTC_FAIL(NNTC_BAD_DATA, "a class name has at most %d bytes", NNTC_LONGEST_CLASS_NAME);
  }
  nntc_copy_as_utf8(utf8, name);
  if (!find(classes, utf8, &place)) {
    const size_t count = classes->met.count;
    const nntc_class fresh = {nntc_region_text(&dataset->region, utf8, strlen(utf8)), (int64_t)count};
    if (fresh.arrival == nntc_class_capacity(port)) return fail_too_many(classes, port, utf8);
    if (!fresh.name) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(&dataset->region, &classes->met, fresh));
    memmove(classes->met.items + place + 1, classes->met.items + place, (count - place) * sizeof fresh);
    classes->met.items[place] = fresh;
  }
  *arrival = classes->met.items[place].arrival;
  return NNTC_OK;
}

static nntc_status fail_unknown(const char *name, nntc_texts known) {
  nntc_suggestion suggestion = {.unknown = name};
  for (size_t i = 0; i < known.count; i++) nntc_suggestion_offer(&suggestion, known.items[i]);
  (void)nntc_fail_unknown("class", &suggestion);
  return NNTC_BAD_DATA;
}

static bool is_met(const nntc_classes *classes, const char *name) { return find(classes, name, &(size_t){0}); }

/* New classes take the free outputs first, and then those of classes that the set lacks. */
static nntc_status add_new_classes(nntc_classes *classes, nntc_dataset *dataset, nntc_texts known) {
  const size_t capacity = (size_t)nntc_class_capacity(dataset->source.label_ports.items);
  const char **names = NNTC_NEW(&dataset->region, const char *, known.count + classes->met.count);
  if (!names) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < known.count; i++) names[i] = known.items[i];
  size_t count = known.count, reused = 0;
  for (const nntc_class *c = classes->met.items; c < classes->met.items + classes->met.count; c++) {
    if (classes->numbers[c->arrival] != UNNUMBERED) continue;
    while (count == capacity && is_met(classes, names[reused])) reused++;
    const size_t number = count < capacity ? count++ : reused;
    if (known.count) {
      nntc_log(dataset->region.context, "the new class '%s' takes output %zu%s%s", c->name, number,
               names[number] ? ", in place of " : "", names[number] ? names[number] : "");
    }
    names[number] = c->name;
    classes->numbers[c->arrival] = (int64_t)number;
  }
  nntc_schema *schema = dataset->source.schema;
  return nntc_schema_keep_texts(schema, &schema->classes, (nntc_texts){names, count});
}

/* Counts those that are both met and known. */
static nntc_status number_known_classes(nntc_classes *classes, nntc_region *region, nntc_texts known, size_t *shared) {
  const size_t count = classes->met.count;
  *shared = 0;
  classes->numbers = NNTC_NEW(region, int64_t, count);
  if (!classes->numbers) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) classes->numbers[i] = UNNUMBERED;
  for (size_t i = 0, place; i < known.count; i++) {
    if (!find(classes, known.items[i], &place)) continue;
    int64_t *number = &classes->numbers[classes->met.items[place].arrival];
    if (*number != UNNUMBERED) return NNTC_FAIL(NNTC_BAD_DATA, "the weights name the class '%s' twice", known.items[i]);
    *number = (int64_t)i;
    ++*shared;
  }
  return NNTC_OK;
}

nntc_status nntc_classes_number(nntc_classes *classes, nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  const nntc_port *port = source->label_ports.items;
  const size_t count = classes->met.count, capacity = (size_t)nntc_class_capacity(port);
  nntc_texts known = nntc_known_classes(source);
  size_t shared;
  NNTC_TRY(number_known_classes(classes, &dataset->region, known, &shared));
  if (shared == count) return NNTC_OK;

  const bool is_settled = source->options->classes.count || (known.count && !source->trains);
  for (size_t i = 0; is_settled && i < count; i++) {
    const nntc_class *c = &classes->met.items[i];
    if (classes->numbers[c->arrival] == UNNUMBERED) return fail_unknown(c->name, known);
  }
  if (!source->trains && count < capacity) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "it has %zu classes for the %zu outputs of layer '%s', and the weights do not name theirs; list "
                     "them in order under `classes`",
                     count, capacity, port->info.layer);
  }
  if (!shared && known.count + count > capacity) {
    nntc_log(dataset->region.context, "these classes replace the %zu that the weights were trained on", known.count);
    known.count = 0;
  }
  return add_new_classes(classes, dataset, known);
}

nntc_status nntc_keep_listed_classes(nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  const nntc_texts listed = source->options->classes, kept = source->schema->classes;
  nntc_classes distinct = {0};
  if (!listed.count || !source->label_ports.count) return NNTC_OK;
  for (size_t i = 0; i < listed.count; i++) {
    int64_t arrival = 0;
    NNTC_TRY_IN(nntc_classes_meet(&distinct, dataset, listed.items[i], &arrival), "classes");
    if (arrival != (int64_t)i) return NNTC_FAIL(NNTC_BAD_MODEL, "classes: '%s' is listed twice", listed.items[i]);
    if (!is_met(&distinct, listed.items[i])) return NNTC_FAIL(NNTC_BAD_MODEL, "classes: save the file as UTF-8");
  }
  for (size_t i = 0; i < listed.count && i < kept.count; i++) {
    if (strcmp(listed.items[i], kept.items[i]) == 0) continue;
    nntc_log(dataset->region.context, "classes: output %zu is now '%s', but was trained as '%s'", i, listed.items[i],
             kept.items[i]);
    break;
  }
  return nntc_schema_keep_texts(source->schema, &source->schema->classes, listed);
}

void nntc_put_class(const nntc_port *port, int64_t number, float *label) {
  const int64_t width = nntc_shape_last(&port->info.shape);
  for (int64_t i = 0; i < width; i++) label[i] = (float)(width == 1 ? number : i == number);
}
