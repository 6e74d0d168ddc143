#include "nntrainer-c/formats/training_summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { FIELD_COUNT = 13, MAX_TEXT_BYTES = 32 * FIELD_COUNT };

#define SCORE_FORMAT " %" PRId64 " %" PRId64 " %.7g %.7g"
#define SCORE_FIELDS(score) (score).samples, (score).data, (score).loss, (score).accuracy

const char *nntc_summary_format(const nntc_training_summary *summary, nntc_region *region) {
  char text[MAX_TEXT_BYTES];
  const nntc_locale_guard guard = nntc_enter_c_locale();
  (void)snprintf(text, sizeof text, "%" PRId64 " %" PRId64 " %.7g" SCORE_FORMAT SCORE_FORMAT " %d %d", summary->steps,
                 summary->model, summary->largest_weight, SCORE_FIELDS(summary->training),
                 SCORE_FIELDS(summary->validation), summary->is_rounded, summary->is_in_place);
  nntc_leave_c_locale(guard);
  return nntc_region_text(region, text, strlen(text));
}

static nntc_score score_of(const double *fields) {
  return (nntc_score){(int64_t)fields[0], (int64_t)fields[1], fields[2], fields[3]};
}

bool nntc_summary_read(const nntc_weight_file *file, nntc_training_summary *summary) {
  static const bool is_count[FIELD_COUNT] = {true, true, false, true, true, false, false, true, true};
  const char *stored = nntc_safetensors_metadata(file, NNTC_SUMMARY_KEY);
  char text[MAX_TEXT_BYTES], *rest = NULL;
  double fields[FIELD_COUNT];
  *summary = (nntc_training_summary){0};
  if (!stored || snprintf(text, sizeof text, "%s", stored) >= MAX_TEXT_BYTES) return false;

  for (int i = 0; i < FIELD_COUNT; i++) {
    const char *word = strtok_r(i ? NULL : text, " ", &rest);
    if (!word || !nntc_parse_real(word, &fields[i])) return false;
    if (is_count[i] && !(fields[i] >= 0 && fields[i] < 0x1p53)) return false;
  }
  *summary = (nntc_training_summary){(int64_t)fields[0],   (int64_t)fields[1], fields[2],      score_of(fields + 3),
                                     score_of(fields + 7), fields[11] != 0,    fields[12] != 0};
  return true;
}
