/* nntc eval: the loss, the metrics and the confusion matrix. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "names.h"
#include "support.h"

enum { MAX_MATRIX_CLASSES = 20, MAX_LISTED_CLASSES = 20, MAX_JSON_MATRIX_CLASSES = 100, MAX_NAME_LENGTH = 24 };

typedef struct {
  int32_t predicted;
  uint32_t count; /* It saturates. Kept small, since a million rows can give nearly as many pairs. */
} mistake;

typedef struct {
  int64_t label, samples, correct, times_predicted;
  mistake *mistakes; /* The most frequent first. */
  size_t mistake_count;
} class_counts;

/* A sparse confusion matrix: only the pairs that occur are kept, so that many classes cost little. */
typedef struct {
  const nntc_model *model;
  size_t class_count; /* 0 until a row with a label is counted. */
  class_counts *classes;
} confusion;

static void count_mistake(class_counts *row, int64_t predicted) {
  size_t at = 0;
  while (at < row->mistake_count && row->mistakes[at].predicted != predicted) at++;
  if (at == row->mistake_count) {
    row->mistakes = grow_or_exit(row->mistakes, row->mistake_count++, sizeof(mistake));
    row->mistakes[at] = (mistake){(int32_t)predicted, 0};
  }
  const mistake counted = {(int32_t)predicted, row->mistakes[at].count + (row->mistakes[at].count < UINT32_MAX)};
  for (; at && row->mistakes[at - 1].count < counted.count; at--) row->mistakes[at] = row->mistakes[at - 1];
  row->mistakes[at] = counted;
}

static void confusion_count(void *self, const nntc_prediction *prediction) {
  confusion *c = self;
  if (prediction->label < 0) return;
  if (!c->classes) {
    c->class_count = prediction->width > 1 ? (size_t)prediction->width : 2;
    c->classes = allocate_or_exit(c->class_count, sizeof *c->classes);
    for (size_t i = 0; i < c->class_count; i++) c->classes[i].label = (int64_t)i;
  }
  class_counts *row = &c->classes[prediction->label];
  row->samples++;
  c->classes[prediction->best].times_predicted++;
  if (prediction->best == prediction->label) {
    row->correct++;
  } else {
    count_mistake(row, prediction->best);
  }
}

static void confusion_release(confusion *c) {
  for (size_t i = 0; i < c->class_count; i++) free(c->classes[i].mistakes);
  free(c->classes);
}

static int64_t cell_of(const class_counts *row, int64_t predicted) {
  for (size_t i = 0; i < row->mistake_count; i++) {
    if (row->mistakes[i].predicted == predicted) return row->mistakes[i].count;
  }
  return predicted == row->label ? row->correct : 0;
}

static double accuracy_of(const class_counts *row) { return (double)row->correct / (double)row->samples; }

/* The least accurate first, and those without samples last. */
static int compare_accuracy(const void *left, const void *right) {
  const class_counts *a = left, *b = right;
  const double x = a->samples ? accuracy_of(a) : 2, y = b->samples ? accuracy_of(b) : 2;
  if (x != y) return x < y ? -1 : 1;
  if (a->samples != b->samples) return a->samples > b->samples ? -1 : 1;
  return a->label < b->label ? -1 : 1;
}

typedef struct {
  int number, name, cell;
} column_widths;

static int digits_of(int64_t number) { return snprintf(NULL, 0, "%" PRId64, number); }
static int max_int(int a, int b) { return a > b ? a : b; }

static short_text name_of(const confusion *c, int64_t label) {
  const char *name = nntc_model_class_name(c->model, (size_t)label);
  return name_text(name ? name : "", MAX_NAME_LENGTH);
}

static column_widths measure(const confusion *c, const class_counts *rows, size_t count) {
  column_widths widths = {digits_of((int64_t)c->class_count - 1)};
  widths.name = max_int((int)strlen("class") - widths.number - 1, 0);
  for (size_t i = 0; i < count; i++) {
    widths.name = max_int(widths.name, text_width(name_of(c, rows[i].label).text));
    widths.cell = max_int(widths.cell, max_int(digits_of(rows[i].samples), widths.number));
  }
  return widths;
}

static void print_heading(column_widths widths) {
  printf("%-*s  %9s  %8s  ", widths.number + 1 + widths.name, "class", "samples", "accuracy");
}

static void print_class_row(const confusion *c, const class_counts *row, column_widths widths) {
  const short_text name = name_of(c, row->label);
  printf("%*" PRId64 " %s%*s  %9s  ", widths.number, row->label, name.text, widths.name - text_width(name.text), "",
         count_text(row->samples).text);
  if (row->samples) {
    printf("%7.2f%%  ", 100 * accuracy_of(row));
  } else {
    printf("%8s  ", "-");
  }
}

static void print_matrix(const confusion *c) {
  const column_widths widths = measure(c, c->classes, c->class_count);
  printf("\n%*spredicted\n", widths.number + widths.name + 25, "");
  print_heading(widths);
  for (size_t i = 0; i < c->class_count; i++) printf(" %*zu", widths.cell, i);
  for (const class_counts *row = c->classes; row < c->classes + c->class_count; row++) {
    putchar('\n');
    print_class_row(c, row, widths);
    for (size_t i = 0; i < c->class_count; i++) {
      const int64_t count = cell_of(row, (int64_t)i);
      if (count) {
        printf(" %*" PRId64, widths.cell, count);
      } else {
        printf(" %*s", widths.cell, ".");
      }
    }
  }
  putchar('\n');
}

static void print_least_accurate(const confusion *c) {
  enum { MAX_MISTAKES = 3 };
  class_counts *sorted = allocate_or_exit(c->class_count, sizeof *sorted);
  memcpy(sorted, c->classes, c->class_count * sizeof *sorted);
  qsort(sorted, c->class_count, sizeof *sorted, compare_accuracy);
  size_t present = 0;
  while (present < c->class_count && sorted[present].samples) present++;
  const size_t listed = present < MAX_LISTED_CLASSES ? present : MAX_LISTED_CLASSES;
  const column_widths widths = measure(c, sorted, listed);
  printf("\nThe least accurate %zu of the %s classes with samples (--json lists all):\n", listed,
         count_text((int64_t)present).text);
  print_heading(widths);
  puts("most often predicted as");
  for (const class_counts *row = sorted; row < sorted + listed; row++) {
    print_class_row(c, row, widths);
    for (size_t i = 0; i < row->mistake_count && i < MAX_MISTAKES; i++) {
      printf("%s%s (%s)", i ? ", " : "", class_text(c->model, row->mistakes[i].predicted, MAX_NAME_LENGTH).text,
             count_text(row->mistakes[i].count).text);
    }
    putchar('\n');
  }
  free(sorted);
}

static void confusion_print(const confusion *c) {
  if (c->class_count) (c->class_count <= MAX_MATRIX_CLASSES ? print_matrix : print_least_accurate)(c);
}

static json_t *ratio_json(int64_t part, int64_t whole) {
  return whole ? json_real((double)part / (double)whole) : json_null();
}

static json_t *class_json(const confusion *c, const class_counts *row) {
  json_t *mistakes = json_array();
  for (const mistake *m = row->mistakes; m != NULL && m < row->mistakes + row->mistake_count; m++) {
    json_array_append_new(mistakes,
                          json_pack("{s:I, s:I}", "class", (json_int_t)m->predicted, "samples", (json_int_t)m->count));
  }
  return json_pack("{s:s?, s:I, s:o, s:o, s:o}", "name", nntc_model_class_name(c->model, (size_t)row->label), "samples",
                   (json_int_t)row->samples, "accuracy", ratio_json(row->correct, row->samples), "precision",
                   ratio_json(row->correct, row->times_predicted), "taken_for", mistakes);
}

static json_t *matrix_json(const confusion *c) {
  json_t *matrix = json_array();
  for (const class_counts *row = c->classes; row < c->classes + c->class_count; row++) {
    json_t *cells = json_array();
    for (size_t i = 0; i < c->class_count; i++) json_array_append_new(cells, json_integer(cell_of(row, (int64_t)i)));
    json_array_append_new(matrix, cells);
  }
  return matrix;
}

/* As print_json, but it adds the keys "classes" and, unless it is huge, "confusion". */
static int confusion_print_json(const confusion *c, json_t *object) {
  if (!c->class_count) return print_json(object);
  if (c->class_count <= MAX_JSON_MATRIX_CLASSES) json_object_set_new(object, "confusion", matrix_json(c));
  bool printed = begin_json_array(object, "classes");
  for (size_t i = 0; printed && i < c->class_count; i++) {
    if (i) fputs(", ", stdout);
    printed = print_json_value(class_json(c, &c->classes[i]));
  }
  return end_json(printed, "]}");
}

static int report(const arguments *args, nntc_split split, scores results, const confusion *matrix) {
  if (has_option(args, OPTION_JSON)) {
    json_t *result = scores_json(&results);
    return results.basic.has_accuracy ? confusion_print_json(matrix, result) : print_json(result);
  }
  printf("%s: %s\n", split == NNTC_TEST_SET ? "test" : "validation", scores_text(&results).text);
  if (results.basic.has_accuracy) confusion_print(matrix);
  return EXIT_DONE;
}

static int evaluate(const arguments *args, nntc_model *model) {
  const nntc_split split = held_out_split(model);
  if (!nntc_model_has_data(model, split)) {
    print_message("%s: there is no [test_set] or [valid_set] section", args->file);
    return EXIT_FAILED;
  }
  const nntc_metrics *metrics;
  confusion matrix = {.model = model};
  const nntc_status evaluated = nntc_model_evaluate_each(model, split, confusion_count, &matrix, &metrics);
  const int status = evaluated == NNTC_OK
                         ? report(args, split, scores_of(model, NNTC_LAST_EVALUATION, metrics), &matrix)
                         : exit_status(evaluated);
  confusion_release(&matrix);
  return status;
}

int run_eval(const arguments *args) { return with_model(args, NNTC_INFERENCE, evaluate); }
