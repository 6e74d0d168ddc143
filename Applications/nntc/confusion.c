#include "confusion.h"
#include "names.h"
#include "support.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IN_MATRIX = 20, MOST_LISTED = 20, MOST_IN_JSON_MATRIX = 100, LONGEST_NAME = 24 };

typedef struct {
  int32_t predicted;
  uint32_t count; /* It saturates. Kept small, since a million rows can give nearly as many pairs. */
} mistake;

typedef struct class_tally {
  int64_t label, samples, correct, times_predicted;
  mistake *mistakes; /* The commonest first. */
  size_t mistake_count;
} class_tally;

static void count_mistake(class_tally *tally, int64_t predicted) {
  size_t at = 0;
  while (at < tally->mistake_count && tally->mistakes[at].predicted != predicted) at++;
  if (at == tally->mistake_count) {
    tally->mistakes = make_room_or_exit(tally->mistakes, tally->mistake_count++, sizeof(mistake));
    tally->mistakes[at] = (mistake){(int32_t)predicted, 0};
  }
  const mistake counted = {(int32_t)predicted, tally->mistakes[at].count + (tally->mistakes[at].count < UINT32_MAX)};
  for (; at && tally->mistakes[at - 1].count < counted.count; at--) tally->mistakes[at] = tally->mistakes[at - 1];
  tally->mistakes[at] = counted;
}

void confusion_count(void *self, const nntc_prediction *prediction) {
  confusion *c = self;
  if (prediction->label < 0) return;
  if (!c->classes) {
    c->class_count = prediction->width > 1 ? (size_t)prediction->width : 2;
    c->classes = allocate_or_exit(c->class_count, sizeof *c->classes);
    for (size_t i = 0; i < c->class_count; i++) c->classes[i].label = (int64_t)i;
  }
  class_tally *tally = &c->classes[prediction->label];
  tally->samples++;
  c->classes[prediction->best].times_predicted++;
  if (prediction->best == prediction->label) {
    tally->correct++;
  } else {
    count_mistake(tally, prediction->best);
  }
}

void confusion_release(confusion *c) {
  for (size_t i = 0; i < c->class_count; i++) free(c->classes[i].mistakes);
  free(c->classes);
}

static int64_t cell_of(const class_tally *tally, int64_t predicted) {
  for (size_t i = 0; i < tally->mistake_count; i++) {
    if (tally->mistakes[i].predicted == predicted) return tally->mistakes[i].count;
  }
  return predicted == tally->label ? tally->correct : 0;
}

static double accuracy_of(const class_tally *tally) { return (double)tally->correct / (double)tally->samples; }

/* The least accurate first, and those without samples last. */
static int compare_tallies(const void *left, const void *right) {
  const class_tally *a = left, *b = right;
  const double x = a->samples ? accuracy_of(a) : 2, y = b->samples ? accuracy_of(b) : 2;
  if (x != y) return x < y ? -1 : 1;
  if (a->samples != b->samples) return a->samples > b->samples ? -1 : 1;
  return a->label < b->label ? -1 : 1;
}

typedef struct {
  int number, name, cell;
} column_widths;

static int digits_of(int64_t number) { return snprintf(NULL, 0, "%" PRId64, number); }
static int wider(int a, int b) { return a > b ? a : b; }

static phrase name_of(const confusion *c, int64_t label) {
  const char *name = nntc_model_class_name(c->model, (size_t)label);
  return name_phrase(name ? name : "", LONGEST_NAME);
}

static column_widths measure(const confusion *c, const class_tally *rows, size_t count) {
  column_widths widths = {digits_of((int64_t)c->class_count - 1)};
  widths.name = wider((int)strlen("class") - widths.number - 1, 0);
  for (size_t i = 0; i < count; i++) {
    widths.name = wider(widths.name, text_width(name_of(c, rows[i].label).text));
    widths.cell = wider(widths.cell, wider(digits_of(rows[i].samples), widths.number));
  }
  return widths;
}

static void print_heading(column_widths widths) {
  printf("%-*s  %9s  %8s  ", widths.number + 1 + widths.name, "class", "samples", "accuracy");
}

static void print_tally(const confusion *c, const class_tally *tally, column_widths widths) {
  const phrase name = name_of(c, tally->label);
  printf("%*" PRId64 " %s%*s  %9s  ", widths.number, tally->label, name.text, widths.name - text_width(name.text), "",
         count_phrase(tally->samples).text);
  if (tally->samples) {
    printf("%7.2f%%  ", 100 * accuracy_of(tally));
  } else {
    printf("%8s  ", "-");
  }
}

static void print_matrix(const confusion *c) {
  const column_widths widths = measure(c, c->classes, c->class_count);
  printf("\n%*staken for\n", widths.number + widths.name + 25, "");
  print_heading(widths);
  for (size_t i = 0; i < c->class_count; i++) printf(" %*zu", widths.cell, i);
  for (const class_tally *tally = c->classes; tally < c->classes + c->class_count; tally++) {
    putchar('\n');
    print_tally(c, tally, widths);
    for (size_t i = 0; i < c->class_count; i++) {
      const int64_t count = cell_of(tally, (int64_t)i);
      if (count) {
        printf(" %*" PRId64, widths.cell, count);
      } else {
        printf(" %*s", widths.cell, ".");
      }
    }
  }
  putchar('\n');
}

static void print_weakest(const confusion *c) {
  enum { MOST_MISTAKES = 3 };
  class_tally *sorted = allocate_or_exit(c->class_count, sizeof *sorted);
  memcpy(sorted, c->classes, c->class_count * sizeof *sorted);
  qsort(sorted, c->class_count, sizeof *sorted, compare_tallies);
  size_t present = 0;
  while (present < c->class_count && sorted[present].samples) present++;
  const size_t listed = present < MOST_LISTED ? present : MOST_LISTED;
  const column_widths widths = measure(c, sorted, listed);
  printf("\nThe least accurate %zu of the %s classes with samples (--json lists all):\n", listed,
         count_phrase((int64_t)present).text);
  print_heading(widths);
  puts("most often taken for");
  for (const class_tally *tally = sorted; tally < sorted + listed; tally++) {
    print_tally(c, tally, widths);
    for (size_t i = 0; i < tally->mistake_count && i < MOST_MISTAKES; i++) {
      printf("%s%s (%s)", i ? ", " : "", class_phrase(c->model, tally->mistakes[i].predicted, LONGEST_NAME).text,
             count_phrase(tally->mistakes[i].count).text);
    }
    putchar('\n');
  }
  free(sorted);
}

void confusion_print(const confusion *c) {
  if (c->class_count) (c->class_count <= MOST_IN_MATRIX ? print_matrix : print_weakest)(c);
}

static json_t *share_json(int64_t part, int64_t whole) {
  return whole ? json_real((double)part / (double)whole) : json_null();
}

static json_t *tally_json(const confusion *c, const class_tally *tally) {
  json_t *mistakes = json_array();
  for (const mistake *m = tally->mistakes; m != NULL && m < tally->mistakes + tally->mistake_count; m++) {
    json_array_append_new(mistakes,
                          json_pack("{s:I, s:I}", "class", (json_int_t)m->predicted, "samples", (json_int_t)m->count));
  }
  return json_pack("{s:s?, s:I, s:o, s:o, s:o}", "name", nntc_model_class_name(c->model, (size_t)tally->label),
                   "samples", (json_int_t)tally->samples, "accuracy", share_json(tally->correct, tally->samples),
                   "precision", share_json(tally->correct, tally->times_predicted), "taken_for", mistakes);
}

static json_t *matrix_json(const confusion *c) {
  json_t *matrix = json_array();
  for (const class_tally *tally = c->classes; tally < c->classes + c->class_count; tally++) {
    json_t *row = json_array();
    for (size_t i = 0; i < c->class_count; i++) json_array_append_new(row, json_integer(cell_of(tally, (int64_t)i)));
    json_array_append_new(matrix, row);
  }
  return matrix;
}

int confusion_print_json(const confusion *c, json_t *object) {
  if (!c->class_count) return print_json(object);
  if (c->class_count <= MOST_IN_JSON_MATRIX) json_object_set_new(object, "confusion", matrix_json(c));
  bool printed = begin_json_array(object, "classes");
  for (size_t i = 0; printed && i < c->class_count; i++) {
    if (i) fputs(", ", stdout);
    printed = print_json_value(tally_json(c, &c->classes[i]));
  }
  return end_json(printed, "]}");
}
