#include "print.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "options.h"

__attribute__((format(printf, 2, 0))) static void print_line(const char *prefix, const char *format, va_list rest) {
  fputs(prefix, stderr);
  vfprintf(stderr, format, rest);
  fputc('\n', stderr);
}

void print_message(const char *format, ...) {
  va_list rest;
  va_start(rest, format);
  print_line("", format, rest);
  va_end(rest);
}

void print_error(const char *format, ...) {
  va_list rest;
  va_start(rest, format);
  print_line("nntc: ", format, rest);
  va_end(rest);
}

void print_warning(const char *format, ...) {
  va_list rest;
  va_start(rest, format);
  print_line("warning: ", format, rest);
  va_end(rest);
}

/* There is no prefix, so that "model.ini:12:" starts the line, where editors look for it. */
int exit_status(nntc_status status) {
  if (status == NNTC_OK) return EXIT_DONE;
  print_message("%s", nntc_last_error());
  return EXIT_FAILED;
}

short_text bytes_text(double bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  int unit = 0;
  for (; bytes >= 1024 && unit < 4; unit++) bytes /= 1024;
  short_text result;
  snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, bytes, units[unit]);
  return result;
}

short_text count_text(int64_t count) {
  char digits[24];
  const int length = snprintf(digits, sizeof digits, "%" PRId64, count);
  short_text result = {""};
  for (int from = 0, to = 0; from < length; from++) {
    if (from && (length - from) % 3 == 0) result.text[to++] = ',';
    result.text[to++] = digits[from];
  }
  return result;
}

short_text duration_text(double seconds) {
  const int64_t whole = (int64_t)(seconds < 1e12 ? seconds + 0.5 : 1e12);
  const int minutes = (int)(whole / 60 % 60);
  short_text result;
  if (whole < 3600) {
    snprintf(result.text, sizeof result.text, "%d:%02d", minutes, (int)(whole % 60));
  } else {
    snprintf(result.text, sizeof result.text, "%" PRId64 ":%02d:%02d", whole / 3600, minutes, (int)(whole % 60));
  }
  return result;
}

short_text shape_text(const nntc_shape *shape) {
  short_text result = {"scalar"};
  for (int axis = 0, used = 0; axis < shape->rank; axis++) {
    used += snprintf(result.text + used, sizeof result.text - (size_t)used, "%s%" PRId64, axis ? ":" : "",
                     shape->dims[axis]);
  }
  return result;
}

scores scores_of(nntc_model *model, nntc_evaluation evaluation, const nntc_metrics *basic) {
  scores results = {*basic};
  const nntc_metric_info *metric;
  for (size_t i = 0; (metric = nntc_model_metric(model, evaluation, i)); i++) {
    const bool is_basic = strcmp(metric->name, "loss") == 0 || strcmp(metric->name, "accuracy") == 0;
    if (!is_basic && results.count < sizeof results.others / sizeof *metric) results.others[results.count++] = *metric;
  }
  return results;
}

static bool is_count(const nntc_metric_info *metric) { return strcmp(metric->name, "tokens") == 0; }

long_text scores_text(const scores *results) {
  const nntc_metrics *basic = &results->basic;
  char accuracy[32] = "";
  if (basic->has_accuracy) snprintf(accuracy, sizeof accuracy, "accuracy %.2f%%, ", 100 * basic->accuracy);
  long_text line;
  snprintf(line.text, sizeof line.text, "%sloss %.4g on %s samples", accuracy, basic->loss,
           count_text(basic->samples).text);
  for (size_t i = 0; i < results->count; i++) {
    const nntc_metric_info *metric = &results->others[i];
    const size_t used = strlen(line.text);
    snprintf(line.text + used, sizeof line.text - used, "%s%s %.*g%s", i ? ", " : " (", metric->name,
             is_count(metric) ? 15 : 4, metric->value, i + 1 == results->count ? ")" : "");
  }
  return line;
}

json_t *shape_json(const nntc_shape *shape) {
  json_t *dims = json_array();
  for (int axis = 0; axis < shape->rank; axis++) json_array_append_new(dims, json_integer(shape->dims[axis]));
  return dims;
}

json_t *scores_json(const scores *results) {
  const nntc_metrics *basic = &results->basic;
  json_t *object = json_pack("{s:I, s:f, s:o*}", "samples", (json_int_t)basic->samples, "loss", basic->loss, "accuracy",
                             basic->has_accuracy ? json_real(basic->accuracy) : NULL);
  for (size_t i = 0; i < results->count; i++) {
    const nntc_metric_info *metric = &results->others[i];
    json_object_set_new(object, metric->name,
                        is_count(metric) ? json_integer((json_int_t)metric->value) : json_real(metric->value));
  }
  return object;
}

static bool dump_json(json_t *value, size_t flags) {
  const bool printed = value && json_dumpf(value, stdout, flags | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10)) == 0;
  json_decref(value);
  return printed;
}

bool print_json_value(json_t *value) { return dump_json(value, 0); }

bool begin_json_array(json_t *object, const char *key) {
  putchar('{');
  const bool printed = dump_json(object, JSON_EMBED);
  printf(", \"%s\": [", key);
  return printed;
}

int end_json(bool printed, const char *ending) {
  if (!printed) {
    print_error("cannot print the result");
    return EXIT_FAILED;
  }
  puts(ending);
  return EXIT_DONE;
}

int print_json(json_t *object) { return end_json(print_json_value(object), ""); }
