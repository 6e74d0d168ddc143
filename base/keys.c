#include "base/keys.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Reals end up as floats, so the bounds are those of a float. */
const nntc_bounds nntc_positive = {FLT_MIN, FLT_MAX, "above 0"};
const nntc_bounds nntc_non_negative = {0, FLT_MAX, "at least 0"};
const nntc_bounds nntc_zero_to_one = {0, 1, "from 0 to 1"};
const nntc_bounds nntc_below_one = {0, 1 - FLT_EPSILON / 2, "at least 0 and below 1"};
const nntc_bounds nntc_inside_zero_to_one = {FLT_MIN, 1 - FLT_EPSILON / 2, "above 0 and below 1"};

static nntc_status check_bounds(const nntc_bounds *bounds, double value, const char *text) {
  if (value > FLT_MAX || (!bounds && value < -FLT_MAX)) return NNTC_FAIL(NNTC_BAD_MODEL, "%s is too large", text);
  if (!bounds || (value >= bounds->min && value <= bounds->max)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s is out of range: it must be %s", text, bounds->wording);
}

/* NNTrainer deletes every bracket, so its files may have them around any number or shape. */
static char *without_brackets(char *text) {
  text += strspn(text, "[ ");
  for (size_t length = strlen(text); length && strchr("] ", text[length - 1]);) text[--length] = '\0';
  return text;
}

/* Unless its bounds say otherwise a whole number fits 32 bits, so that shape rules can multiply two of them. */
static nntc_status parse_integer(const nntc_bounds *bounds, char *text, int64_t *value) {
  text = without_brackets(text);
  const bool parsed = nntc_parse_integer(text, value);
  const bool only_digits = *text && !text[strspn(text, "0123456789")];
  if (!parsed && !only_digits) return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is not a whole number", text);
  const bool wide = bounds && bounds->max < FLT_MAX;
  if (!parsed || (!wide && *value > INT32_MAX)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s is too large: the limit is %" PRId64, text, wide ? INT64_MAX : INT32_MAX);
  }
  return check_bounds(bounds, (double)*value, text);
}

static nntc_status parse_real(const nntc_bounds *bounds, char *text, double *value) {
  text = without_brackets(text);
  if (nntc_parse_real(text, value)) return check_bounds(bounds, *value, text);
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is not a number%s", text,
                   strchr(text, ',') ? "; the decimal mark is a point" : "");
}

/* Splits in place. Brackets around the whole list are allowed: "[3, 3]". */
static nntc_status split(char *text, char separator, nntc_region *region, nntc_texts *list) {
  const size_t length = strlen(text);
  if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
    text[length - 1] = '\0';
    text++;
  }
  size_t count = 1;
  for (const char *at = text; *at; at++) count += *at == separator;
  const char **items = NNTC_NEW(region, const char *, count);
  if (!items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    char *end = i + 1 < count ? strchr(text, separator) : text + strlen(text);
    *end = '\0';
    items[i] = nntc_trim(text);
    if (!*items[i]) return NNTC_FAIL(NNTC_BAD_MODEL, "item %zu of the list is empty", i + 1);
    text = end + 1;
  }
  *list = (nntc_texts){items, count};
  return NNTC_OK;
}

static nntc_status parse_integers(const nntc_bounds *bounds, char *text, char separator, nntc_region *region,
                                  nntc_integers *list) {
  nntc_texts words;
  NNTC_TRY(split(text, separator, region, &words));
  int64_t *items = NNTC_NEW(region, int64_t, words.count);
  if (!items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < words.count; i++) NNTC_TRY(parse_integer(bounds, (char *)words.items[i], &items[i]));
  *list = (nntc_integers){items, words.count};
  return NNTC_OK;
}

nntc_status nntc_parse_int_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  return parse_integer(key->bounds, text, field);
}

nntc_status nntc_parse_real_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  return parse_real(key->bounds, text, field);
}

nntc_status nntc_parse_bool_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  *(bool *)field = nntc_same_name(text, "true");
  if (*(bool *)field || nntc_same_name(text, "false")) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is neither true nor false", text);
}

nntc_status nntc_parse_choice_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  char listing[NNTC_MESSAGE_BYTES / 2] = "";
  for (int i = 0; key->choices[i]; i++) {
    if (nntc_same_name(text, key->choices[i])) {
      *(int *)field = i;
      return NNTC_OK;
    }
    const size_t used = strlen(listing);
    (void)snprintf(listing + used, sizeof listing - used, "%s%s", i ? ", " : "", key->choices[i]);
  }
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is not one of %s", text, listing);
}

nntc_status nntc_parse_bytes_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  if (nntc_parse_bytes(text, field)) return check_bounds(key->bounds, (double)*(int64_t *)field, text);
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is not a size such as 64MiB, 1.5GB or 1000000", text);
}

nntc_status nntc_parse_text_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  *(char **)field = text;
  return NNTC_OK;
}

nntc_status nntc_parse_pair_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_integers list;
  NNTC_TRY(parse_integers(key->bounds, text, ',', region, &list));
  if (list.count > 2) return NNTC_FAIL(NNTC_BAD_MODEL, "give two numbers for height and width, or one for both");
  memcpy(field, (int64_t[]){list.items[0], list.items[list.count - 1]}, 2 * sizeof(int64_t));
  return NNTC_OK;
}

nntc_status nntc_parse_ints_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  return parse_integers(key->bounds, text, ',', region, field);
}

nntc_status nntc_parse_reals_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_texts words;
  NNTC_TRY(split(text, ',', region, &words));
  double *items = NNTC_NEW(region, double, words.count);
  if (!items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < words.count; i++) NNTC_TRY(parse_real(key->bounds, (char *)words.items[i], &items[i]));
  *(nntc_reals *)field = (nntc_reals){items, words.count};
  return NNTC_OK;
}

nntc_status nntc_parse_texts_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  return split(text, ',', region, field);
}

char *nntc_join_texts(nntc_texts list, const char *separator, nntc_region *region) {
  size_t bytes = 1;
  for (size_t i = 0; i < list.count; i++) bytes += strlen(separator) + strlen(list.items[i]);
  char *joined = NNTC_NEW(region, char, bytes), *end = joined;
  for (size_t i = 0; joined && i < list.count; i++) end = stpcpy(stpcpy(end, i ? separator : ""), list.items[i]);
  return joined;
}

nntc_status nntc_parse_shape_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_integers list;
  NNTC_TRY(parse_integers(&nntc_positive, text, ':', region, &list));
  if (list.count > 4) return NNTC_FAIL(NNTC_BAD_MODEL, "a shape has at most 4 numbers, not %zu", list.count);
  nntc_shape shape = {.rank = 4, .dims = {1, 1, 1, 1}};
  memcpy(shape.dims + 4 - list.count, list.items, list.count * sizeof(int64_t));
  shape.dims[0] = 1; /* The batch size comes from the model. */
  *(nntc_shape *)field = shape;
  return NNTC_OK;
}

const nntc_key *nntc_key_find(const nntc_key *table, const char *name) {
  for (const nntc_key *key = table; key && key->name; key++) {
    if (nntc_same_name(key->name, name) || (key->alias && nntc_same_name(key->alias, name))) return key;
  }
  return NULL;
}

nntc_status nntc_key_assign(const nntc_key *key, const char *text, nntc_region *region, void *config) {
  char *copy = nntc_region_text(region, text, strlen(text));
  if (!copy) return NNTC_NO_MEMORY;
  copy = nntc_trim(copy);
  if (!*copy) return NNTC_FAIL(NNTC_BAD_MODEL, "the value is empty");
  return key->parse(key, copy, region, (char *)config + key->offset);
}
