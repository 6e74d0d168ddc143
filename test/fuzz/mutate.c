/* Changes that keep a text well formed, which libFuzzer's own changes of bytes seldom do. */
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "test/fuzz/harness.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *out, size_t room, unsigned seed);

size_t fuzz_random(fuzz_draft *draft, size_t below) { return nntc_random_bits(draft->seed, draft->draws++) % below; }

void fuzz_replace(fuzz_draft *draft, size_t begin, size_t end, const void *with, size_t count) {
  if (draft->count - (end - begin) + count > draft->room) return;
  memmove(draft->at + begin + count, draft->at + end, draft->count - end);
  memcpy(draft->at + begin, with, count);
  draft->count += count - (end - begin);
  draft->is_changed = true;
}

const char *fuzz_random_number(fuzz_draft *draft) {
  static const char *const usual[] = {"0", "1", "2", "3", "4", "5", "7", "8", "16", "17", "33", "0.5"};
  static const char *const extreme[] = {
      "-1",         "255",   "1000",   "65536", "16777217", "2147483647", "4294967296",          "1099511627776",
      "3037000500", "1e-45", "1e-300", "3e38",  "1e300",    "0.9999999",  "4611686018427387903", "9223372036854775807"};
  return fuzz_random(draft, 3) ? FUZZ_RANDOM_ITEM(draft, usual) : FUZZ_RANDOM_ITEM(draft, extreme);
}

static size_t line_start(const uint8_t *text, size_t at) {
  while (at && text[at - 1] != '\n') at--;
  return at;
}

static size_t line_end(const uint8_t *text, size_t size, size_t at) {
  while (at < size && text[at++] != '\n') continue;
  return at;
}

size_t fuzz_random_line(fuzz_draft *draft) { return line_start(draft->at, fuzz_random(draft, draft->count + 1)); }

static void change_number(fuzz_draft *draft) {
  size_t begin = fuzz_random(draft, draft->count + 1), end;
  while (begin < draft->count && !nntc_is_digit((char)draft->at[begin])) begin++;
  for (end = begin; end < draft->count && (nntc_is_digit((char)draft->at[end]) || draft->at[end] == '.');) end++;
  const char *number = fuzz_random_number(draft);
  if (end > begin) fuzz_replace(draft, begin, end, number, strlen(number));
}

static void drop_line(fuzz_draft *draft) {
  const size_t begin = fuzz_random_line(draft);
  fuzz_replace(draft, begin, line_end(draft->at, draft->count, begin), "", 0);
}

__attribute__((weak)) void fuzz_mutate(fuzz_draft *draft) {}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  static void (*const changes[])(fuzz_draft *) = {change_number, change_number, drop_line, fuzz_mutate, fuzz_mutate};
  fuzz_draft draft = {data, size, room, seed};
  if (fuzz_random(&draft, 2)) FUZZ_RANDOM_ITEM(&draft, changes)(&draft);
  return draft.is_changed && draft.count ? draft.count : LLVMFuzzerMutate(data, size, room);
}

/* Puts a few lines of the second among those of the first. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *out, size_t room, unsigned seed) {
  if (first_size > room) return 0;
  fuzz_draft draft = {memcpy(out, first, first_size), first_size, room, seed};
  const size_t begin = line_start(second, fuzz_random(&draft, second_size + 1)), at = fuzz_random_line(&draft);
  size_t end = begin;
  for (size_t lines = fuzz_random(&draft, 5) + 1; lines; lines--) end = line_end(second, second_size, end);
  fuzz_replace(&draft, at, at, second + begin, end - begin);
  return draft.count;
}
