#include "nntrainer-c/data/hold_out.h"

#include <math.h>

#include "base/random.h"
#include "base/sizes.h"
#include "base/text.h"

double nntc_hold_out_share(const nntc_settings *settings) {
  const double default_share = 0.2;
  if (nntc_section_find(settings->model_section, "hold_out")) return settings->model.hold_out;
  return settings->model.keep_best || settings->model.patience ? default_share : 0;
}

nntc_hold_out nntc_choose_hold_out(double share, int64_t samples, uint64_t seed) {
  const int64_t count = samples > 1 && share > 0 ? nntc_clamp(llround(share * (double)samples), 1, samples - 1) : 0;
  return (nntc_hold_out){samples, count, seed};
}

/* Draws one sample from each of equal strata, so that samples sorted by class are held out in proportion. */
int64_t nntc_held_out_sample(nntc_hold_out hold_out, int64_t index) {
  const nntc_range stratum = nntc_share(hold_out.samples, 1, index, hold_out.count);
  const uint64_t key = nntc_random_bits(hold_out.seed, nntc_hash_name("#hold_out"));
  const uint64_t draw = nntc_random_bits(key, (uint64_t)index);
  return stratum.begin + (int64_t)(draw % (uint64_t)(stratum.end - stratum.begin));
}
