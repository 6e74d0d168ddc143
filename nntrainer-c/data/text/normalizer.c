#include "nntrainer-c/data/text/normalizer.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/sizes.h"

enum { CODE_BITS = 21, MAX_DECOMPOSITION = 8, CAPITAL_I_WITH_DOT = 0x130, COMBINING_DOT = 0x307 };

typedef NNTC_LIST(int32_t) code_points;

/* Returns the character's bytes, or a negative number if it is invalid. */
static utf8proc_ssize_t decode(nntc_string text, size_t at, int32_t *code) {
  return utf8proc_iterate((const uint8_t *)text.at + at, (utf8proc_ssize_t)(text.length - at), code);
}

size_t nntc_valid_utf8_bytes(nntc_string text) {
  size_t at = 0;
  while (at < text.length) {
    int32_t code;
    const utf8proc_ssize_t bytes = decode(text, at, &code);
    if (bytes < 0) break;
    at += (size_t)bytes;
  }
  return at;
}

static bool is_white_space(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

nntc_string nntc_trim_start(nntc_string text) {
  while (text.length) {
    int32_t code;
    const utf8proc_ssize_t bytes = decode(text, 0, &code);
    if (bytes < 0 || !is_white_space(code)) break;
    text = nntc_substring(text, (size_t)bytes, text.length);
  }
  return text;
}

nntc_string nntc_trim_end(nntc_string text) {
  while (text.length) {
    size_t last = text.length - 1;
    while (last && (text.at[last] & 0xc0) == 0x80) last--;
    int32_t code;
    if (decode(text, last, &code) < 0 || !is_white_space(code)) break;
    text.length = last;
  }
  return text;
}

static bool is_control(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  if (code == '\t' || code == '\n' || code == '\r') return false;
  return code == 0xfffd || (category >= UTF8PROC_CATEGORY_CC && category <= UTF8PROC_CATEGORY_CO);
}

/* The ranges are those of Hugging Face's tokenizers. */
static bool is_ideograph(int32_t code) {
  static const int32_t ranges[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},  {0x20000, 0x2a6df},
                                      {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf}, {0x2f800, 0x2fa1f}};
  for (size_t i = 0; i < NNTC_COUNT(ranges) && code >= ranges[i][0]; i++) {
    if (code <= ranges[i][1]) return true;
  }
  return false;
}

static nntc_status append_decomposed(const nntc_normalizer *n, int32_t code, nntc_region *region, code_points *codes) {
  int32_t parts[MAX_DECOMPOSITION] = {code};
  utf8proc_ssize_t count = 1;
  if (n->strips_accents || n->composes) {
    count = utf8proc_decompose_char(code, parts, MAX_DECOMPOSITION, UTF8PROC_DECOMPOSE, &(int){0});
  }
  for (int i = 0; i < count && i < MAX_DECOMPOSITION; i++) NNTC_TRY(NNTC_APPEND_FREEING(region, codes, parts[i]));
  return NNTC_OK;
}

static int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

static int compare_keys(const void *a, const void *b) {
  const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
  return (first > second) - (first < second);
}

/* Puts each run of combining marks in canonical order. utf8proc would take quadratic time on a long one. */
static nntc_status order_marks(code_points *codes, nntc_region *region) {
  for (size_t begin = 0; begin < codes->count; begin++) {
    int32_t *run = codes->items + begin;
    size_t count = 0;
    while (begin + count < codes->count && combining_class(run[count])) count++;
    begin += count;
    if (count < 2) continue;
    uint64_t *keys = NNTC_NEW(region, uint64_t, count);
    if (!keys) return NNTC_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
      keys[i] = (uint64_t)combining_class(run[i]) << 56 | (uint64_t)i << CODE_BITS | (uint64_t)run[i];
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) run[i] = (int32_t)(keys[i] & ((1U << CODE_BITS) - 1));
  }
  return NNTC_OK;
}

nntc_status nntc_normalizer_apply(const nntc_normalizer *normalizer, nntc_string text, nntc_region *region,
                                  nntc_string *result) {
  code_points codes = {0};
  *result = text;
  if (nntc_normalizer_is_identity(normalizer)) return NNTC_OK;
  for (size_t at = 0; at < text.length;) {
    int32_t code;
    at += (size_t)decode(text, at, &code);
    if (normalizer->cleans && is_control(code)) continue;
    if (normalizer->cleans && is_white_space(code)) code = ' ';
    const bool is_isolated = normalizer->isolates_ideographs && is_ideograph(code);
    if (is_isolated) NNTC_TRY(NNTC_APPEND_FREEING(region, &codes, ' '));
    NNTC_TRY(append_decomposed(normalizer, code, region, &codes));
    if (is_isolated) NNTC_TRY(NNTC_APPEND_FREEING(region, &codes, ' '));
  }
  if (normalizer->strips_accents || normalizer->composes) NNTC_TRY(order_marks(&codes, region));
  if (normalizer->composes && codes.count) {
    codes.count = (size_t)utf8proc_normalize_utf32(codes.items, (utf8proc_ssize_t)codes.count,
                                                   UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  }
  uint8_t *bytes = nntc_region_allocate_uncleared(region, codes.count + 1, sizeof(int32_t));
  if (!bytes) return NNTC_NO_MEMORY;
  utf8proc_ssize_t length = 0;
  for (size_t i = 0; i < codes.count; i++) {
    const int32_t code = codes.items[i];
    if (normalizer->strips_accents && utf8proc_category(code) == UTF8PROC_CATEGORY_MN) continue;
    length += utf8proc_encode_char(normalizer->lowercases ? utf8proc_tolower(code) : code, bytes + length);
    if (normalizer->lowercases && code == CAPITAL_I_WITH_DOT) {
      length += utf8proc_encode_char(COMBINING_DOT, bytes + length);
    }
  }
  *result = (nntc_string){(const char *)bytes, (size_t)length};
  return NNTC_OK;
}
