#include "nntrainer-c/schedule/smaller_batch.h"

#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/micro_batch.h"

/* A full-batch program, drafted again, and the same for a smaller batch. */
typedef struct {
  nntc_program *full, *smaller;
} draft_pair;

static nntc_status draft_both(nntc_compiler *compiler, nntc_phase phase, nntc_variant variant, int64_t full_batch,
                              int64_t batch, nntc_program **full, nntc_program **smaller) {
  variant.is_trial = true;
  NNTC_TRY(nntc_program_draft(compiler, phase, full_batch, variant, full));
  if (variant.slices) variant.slices = batch / nntc_slice_size(batch, full_batch / variant.slices);
  variant.pattern = *full;
  const nntc_status status = nntc_program_draft(compiler, phase, batch, variant, smaller);
  if (status == NNTC_OK) (*smaller)->variant.pattern = NULL;
  return status;
}

static bool are_alike(const nntc_program *a, const nntc_program *b) {
  return nntc_graph_fingerprint(&a->graph) == nntc_graph_fingerprint(&b->graph);
}

static nntc_status draft_like(nntc_compiler *compiler, const nntc_program *full, int64_t batch, draft_pair *pair,
                              bool *alike) {
  NNTC_TRY(draft_both(compiler, full->phase, full->variant, full->batch, batch, &pair->full, &pair->smaller));
  *alike = are_alike(pair->full, pair->smaller);
  if (*alike && full->variant.slices) {
    nntc_slice_whole_step(pair->full);
    nntc_slice_whole_step(pair->smaller);
  } else if (*alike && full->slice_twin) {
    const int64_t size = full->slice_twin->batch;
    NNTC_TRY(draft_both(compiler, full->phase, full->variant, size, nntc_slice_size(batch, size),
                        &pair->full->slice_twin, &pair->smaller->slice_twin));
    *alike = are_alike(pair->full->slice_twin, pair->smaller->slice_twin);
    if (*alike) nntc_slice_range(pair->smaller, pair->full, full->sliced_ops);
    if (*alike) nntc_slice_range(pair->full, pair->full, full->sliced_ops);
  }
  NNTC_TRY(pair->full->graph.status);
  return pair->smaller->graph.status;
}

/* A custom layer may break the rule that nothing grows as the batch shrinks. */
static bool fits_buffers_of(const nntc_program *program, const nntc_program *full) {
  const nntc_graph *g = &program->graph;
  bool fits = are_alike(program, full);
  for (nntc_value value = 1; fits && value < (nntc_value)g->values.count; value++) {
    fits = nntc_tensor_bytes(nntc_tensor_of(g, value)) <= nntc_tensor_bytes(nntc_tensor_of(&full->graph, value));
  }
  for (size_t i = 0; fits && i < g->ops.count; i++) {
    fits = nntc_op_scratch_bytes(g, &g->ops.items[i], &program->device) <=
           nntc_op_scratch_bytes(&full->graph, &full->graph.ops.items[i], &program->device);
  }
  return fits;
}

static nntc_status evict_like(const nntc_program *full, const draft_pair *pair) {
  nntc_graph *g = &pair->smaller->graph;
  nntc_uses uses;
  if (!full->eviction.max_bytes) return NNTC_OK;
  NNTC_TRY(nntc_find_uses(&pair->full->graph, &pair->full->device, &uses));
  uses.ops = g->ops;
  (void)nntc_rematerialize(g, &uses, full->eviction, &(nntc_range){0});
  return g->status;
}

static nntc_status reuse_plan(nntc_compiler *compiler, const nntc_program *full, int64_t batch,
                              nntc_program **program) {
  draft_pair pair = {0};
  bool alike = false;
  nntc_status status = draft_like(compiler, full, batch, &pair, &alike);
  if (status == NNTC_OK && alike) status = evict_like(full, &pair);
  nntc_program_destroy(pair.full);
  *program = NULL;
  if (status == NNTC_OK && alike && fits_buffers_of(pair.smaller, full)) {
    pair.smaller->buffers = full->buffers;
    status = nntc_program_finish(pair.smaller, compiler);
    if (status == NNTC_OK) *program = pair.smaller;
  }
  if (!*program) nntc_program_destroy(pair.smaller);
  return status;
}

static nntc_status fingerprint_at(nntc_compiler *compiler, nntc_phase phase, int64_t batch, uint64_t *result) {
  nntc_program *draft;
  NNTC_TRY(nntc_program_draft(compiler, phase, batch, (nntc_variant){.is_trial = true}, &draft));
  *result = draft->lowered_fingerprint;
  nntc_program_destroy(draft);
  return NNTC_OK;
}

/* The requests that must be met besides the one for the full batch. */
typedef struct {
  nntc_fit_request items[2];
  size_t count;
} extra_requests;

static nntc_status list_extra_requests(nntc_compiler *compiler, const nntc_fit_request *full, extra_requests *extra) {
  uint64_t of_full, of_one;
  *extra = (extra_requests){{*full, *full}};
  if (full->batch == 1) return NNTC_OK;
  const nntc_status status = fingerprint_at(compiler, full->phase, 1, &of_one);
  if (status != NNTC_OK) return status == NNTC_BAD_MODEL ? NNTC_OK : status; /* No budget helps such a model. */
  NNTC_TRY(fingerprint_at(compiler, full->phase, full->batch, &of_full));
  extra->items[0].batch = 1;
  extra->items[1].slices_singly = true;
  extra->items[0].is_trial = extra->items[1].is_trial = true;
  if (of_one != of_full) extra->count = full->batch > 2 ? 2 : 1;
  return NNTC_OK;
}

nntc_status nntc_smaller_batches_fit(nntc_compiler *compiler, const nntc_fit_request *request, bool *fit) {
  extra_requests extra;
  NNTC_TRY(list_extra_requests(compiler, request, &extra));
  *fit = true;
  for (size_t i = 0; *fit && i < extra.count; i++) {
    nntc_program *program;
    NNTC_TRY(nntc_fit_program(compiler, &extra.items[i], NULL, &program));
    *fit = program != NULL;
    nntc_program_destroy(program);
  }
  return NNTC_OK;
}

nntc_status nntc_smaller_batches_least_arena(nntc_compiler *compiler, const nntc_fit_request *request, size_t *bytes) {
  extra_requests extra;
  NNTC_TRY(list_extra_requests(compiler, request, &extra));
  for (size_t i = 0; i < extra.count; i++) {
    size_t least;
    NNTC_TRY(nntc_least_arena(compiler, &extra.items[i], *bytes, &least));
    *bytes = nntc_max_bytes(*bytes, least);
  }
  return NNTC_OK;
}

nntc_status nntc_fit_smaller_batch(nntc_compiler *compiler, const nntc_fit_request *request, const nntc_program *full,
                                   nntc_program **program) {
  nntc_fit_request attempt = *request;
  attempt.max_bytes = request->spare_bytes;
  NNTC_TRY(nntc_fit_program(compiler, &attempt, NULL, program));
  if (!*program) NNTC_TRY(reuse_plan(compiler, full, request->batch, program));
  if (*program) return NNTC_OK;

  /* These are the requests that nntc_smaller_batches_fit has tried. */
  attempt.max_bytes = request->max_bytes;
  attempt.spare_bytes = 0;
  NNTC_TRY(nntc_fit_program(compiler, &attempt, NULL, program));
  if (*program) return NNTC_OK;
  nntc_program *singly_sliced;
  attempt.batch = full->batch;
  attempt.slices_singly = attempt.is_trial = true;
  NNTC_TRY(nntc_fit_program(compiler, &attempt, NULL, &singly_sliced));
  const nntc_status status = singly_sliced ? reuse_plan(compiler, singly_sliced, request->batch, program) : NNTC_OK;
  nntc_program_destroy(singly_sliced);
  return status;
}
