/* If jansson cannot enlarge its buffer for a token, it drops a character and goes on: it then gives a wrong text or
 * number, or reads out of bounds. So the text goes into a list, behind a string of spaces that outgrows all of its
 * tokens. Such a loss then falls on that string, where it is harmless and shows. */
#include "nntrainer-c/formats/json.h"

#include <errno.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

enum { MARGIN = 8 };

/* No token spans a quote. */
static size_t longest_token(const char *text, size_t length) {
  size_t longest = 0;
  for (size_t at = 0, start = 0; at < length; at++) {
    if (text[at] == '"') start = at;
    if (text[at] == '\\') at++;
    longest = nntc_max_bytes(longest, at - start);
  }
  return longest;
}

/* The buffer doubles, so this ends just after its last growth. */
static size_t spaces_for(size_t token) {
  size_t power = (size_t)2 * MARGIN;
  while (2 * power < token + MARGIN) power *= 2;
  return power + MARGIN;
}

static nntc_status parse_list(const char *list, size_t length, size_t spaces, json_t **value) {
  json_error_t error;
  const nntc_locale_guard guard = nntc_enter_c_locale();
  errno = 0;
  json_t *items = json_loadb(list, length, JSON_REJECT_DUPLICATES, &error);
  const bool ran_out = items ? json_string_length(json_array_get(items, 0)) != spaces : errno == ENOMEM;
  nntc_leave_c_locale(guard);
  if (!ran_out && json_array_size(items) == 2) *value = json_incref(json_array_get(items, 1));
  const char *complaint = items ? "it goes on after its end" : error.text;
  json_decref(items);
  if (ran_out) return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  return *value ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "%s", complaint);
}

nntc_status nntc_json_parse(const nntc_context *context, const char *text, size_t length, json_t **value) {
  const size_t spaces = spaces_for(longest_token(text, length)), total = strlen("[\"\",]") + spaces + length;
  char *list = nntc_allocate(context, total);
  *value = NULL;
  if (!list) return NNTC_NO_MEMORY;
  char *rest = stpcpy((char *)memset(stpcpy(list, "[\""), ' ', spaces) + spaces, "\",");
  memcpy(rest, text, length);
  rest[length] = ']';
  const nntc_status status = parse_list(list, total, spaces, value);
  nntc_release(context, list);
  return status;
}
