#include "nntrainer-c/params/input_ranges.h"

#include <float.h>
#include <stdio.h>

#include "base/keys.h"
#include "base/text.h"

nntc_status nntc_input_ranges_format(const nntc_input_ranges *peaks, nntc_region *region, const char **text) {
  char list[NNTC_WATCHED_INPUTS * sizeof ",1.23456789e+38,1.23456789e+38"], *end = list;
  size_t count = NNTC_WATCHED_INPUTS;
  while (count && peaks->of[count - 1].most == 0) count--;
  *text = NULL;
  if (!count) return NNTC_OK;
  const nntc_locale_guard guard = nntc_enter_c_locale();
  for (size_t i = 0; i < count; i++) end += sprintf(end, ",%.9g,%.9g", peaks->of[i].least, peaks->of[i].most);
  nntc_leave_c_locale(guard);
  *text = nntc_region_text(region, list + 1, (size_t)(end - list - 1));
  return *text ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_input_ranges_parse(nntc_input_ranges *peaks, nntc_region *region, const char *text) {
  static const nntc_key key = {.parse = nntc_parse_reals_key};
  nntc_reals list = {0};
  const nntc_status status = nntc_key_assign(&key, text, region, &list);
  if (status == NNTC_NO_MEMORY) return status;
  bool is_sound = status == NNTC_OK && list.count % 2 == 0;
  for (size_t i = 0; is_sound && i < list.count / 2 && i < NNTC_WATCHED_INPUTS; i++) {
    peaks->of[i] = (nntc_input_range){(float)list.items[2 * i], (float)list.items[2 * i + 1]};
    is_sound = peaks->of[i].least >= 0 && peaks->of[i].least <= peaks->of[i].most && peaks->of[i].most <= FLT_MAX;
  }
  return is_sound ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "its " NNTC_INPUT_RANGES_KEY " is malformed");
}
