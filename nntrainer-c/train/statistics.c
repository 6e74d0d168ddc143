#include "nntrainer-c/train/statistics.h"

#include "base/sizes.h"
#include "nntrainer-c/runtime/statistics.h"

/* The standard error of a mean over so many samples is 3% of their deviation. */
enum { MAX_SAMPLES = 1024 };

/* A model gets a pass for each of its layers of batch normalization while all passes together touch no more than so
 * many activations and weights. A larger one gets the least number. */
enum { MAX_VALUES = 1 << 27, MIN_PASSES = 3 };

nntc_loader nntc_loader_for_statistics(const nntc_loader *training) {
  return nntc_loader_subset(training, NNTC_PHASE_STATISTICS, MAX_SAMPLES);
}

/* In a single batch, each layer has seen all samples before the next one sees any. */
static int64_t count_passes(const nntc_loader *subset, int64_t layers) {
  if (subset->batches == 1) return nntc_min(layers, 1);

  double values = 0;
  for (size_t i = 0; i < nntc_module_of(subset->model)->layer_count; i++) {
    const nntc_layer_info *layer = &subset->model->description.layers[i];
    values += ((double)layer->output_bytes / sizeof(float) + (double)layer->parameters) * (double)subset->batches;
  }
  return nntc_min(layers, nntc_max(MIN_PASSES, (int64_t)(MAX_VALUES / values)));
}

/* A layer's input depends on the statistics of the layers before it, which are declared before its own. So the first
 * pass settles the first layer, and the other passes share out the rest. */
nntc_status nntc_recompute_statistics(const nntc_loader *training) {
  nntc_session *session = &training->model->session;
  const int64_t layers = nntc_count_recomputed_layers(session);
  if (!layers) return NNTC_OK;

  nntc_loader subset = nntc_loader_for_statistics(training);
  const int64_t passes = count_passes(&subset, layers);
  for (int64_t pass = 0; pass < passes; pass++) {
    const int64_t settled = pass ? 1 + (layers - 1) * (pass - 1) / (passes - 1) : 0;
    nntc_start_statistics_pass(session, settled, pass ? (double)subset.samples : 0);
    for (int64_t batch = 0; batch < subset.batches; batch++) {
      nntc_program *program;
      NNTC_TRY_IN(nntc_loader_run(&subset, batch, &program), "recomputing the running statistics");
    }
  }
  return NNTC_OK;
}
