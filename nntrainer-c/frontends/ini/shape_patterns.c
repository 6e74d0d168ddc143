#include "nntrainer-c/frontends/ini/shape_patterns.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "layers/backbone.h"

static bool size_fits(int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; }

static bool fit_from(const nntc_shape *sample, int from, const nntc_shape *pattern, int to, nntc_shape *fitted) {
  const int have = sample->rank - from, want = pattern->rank - to;
  if (have > want && sample->dims[from] == 1 && fit_from(sample, from + 1, pattern, to, fitted)) return true;
  if (!want) return !have;
  fitted->dims[to] = 1;
  if (have < want && pattern->dims[to] == 1 && fit_from(sample, from, pattern, to + 1, fitted)) return true;
  if (!have || !size_fits(sample->dims[from], pattern->dims[to])) return false;
  fitted->dims[to] = sample->dims[from];
  return fit_from(sample, from + 1, pattern, to + 1, fitted);
}

bool nntc_fit_sample(const nntc_shape *sample, const nntc_shape *pattern, nntc_shape *fitted) {
  const nntc_shape given = *sample, wanted = *pattern, squeezed = nntc_shape_squeeze(sample);
  *fitted = (nntc_shape){wanted.rank};
  return fit_from(&given, 0, &wanted, 0, fitted) || fit_from(&squeezed, 0, &wanted, 0, fitted);
}

nntc_port_shape_text nntc_format_pattern(const nntc_shape *pattern) {
  nntc_port_shape_text result = {""};
  for (int axis = 0; axis < pattern->rank; axis++) {
    const int64_t size = pattern->dims[axis];
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRId64, size);
    const char *word = size == NNTC_FREE_LENGTH ? "length" : size == NNTC_FREE_BATCH ? "N" : "any";
    nntc_list_item(result.text, sizeof result.text, ":", size < 0 ? word : digits);
  }
  if (!pattern->rank) nntc_list_item(result.text, sizeof result.text, "", "a scalar");
  return result;
}
