#include "nntrainer-c/formats/json.h"

#include <errno.h>

#include "base/text.h"

nntc_status nntc_json_parse(const char *text, size_t length, json_t **value) {
  json_error_t error;
  const nntc_locale_guard guard = nntc_enter_c_locale();
  errno = 0;
  *value = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
  const bool out_of_memory = errno == ENOMEM;
  nntc_leave_c_locale(guard);
  if (*value) return NNTC_OK;
  return out_of_memory ? NNTC_FAIL(NNTC_NO_MEMORY, "out of memory") : NNTC_FAIL(NNTC_BAD_DATA, "%s", error.text);
}
