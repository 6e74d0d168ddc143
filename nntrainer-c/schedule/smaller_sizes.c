#include "nntrainer-c/schedule/smaller_sizes.h"

#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/length_buckets.h"
#include "nntrainer-c/schedule/micro_batch.h"

/* The same step, lowered for larger and for smaller sizes. */
typedef struct {
  nntc_program *full, *smaller;
} program_pair;

static nntc_status lower_both(nntc_compiler *compiler, nntc_phase phase, nntc_variant variant, nntc_sizes full_sizes,
                              nntc_sizes sizes, nntc_program **full, nntc_program **smaller) {
  variant.is_silent = true;
  NNTC_TRY(nntc_program_lower(compiler, phase, full_sizes, variant, full));
  if (variant.micro_batches) {
    variant.micro_batches = sizes.batch / nntc_micro_batch_size(sizes.batch, full_sizes.batch / variant.micro_batches);
  }
  variant.reference = *full;
  const nntc_status status = nntc_program_lower(compiler, phase, sizes, variant, smaller);
  if (status == NNTC_OK) (*smaller)->variant.reference = NULL;
  return status;
}

static bool have_same_ops(const nntc_program *a, const nntc_program *b) {
  return nntc_graph_fingerprint(&a->graph) == nntc_graph_fingerprint(&b->graph);
}

static nntc_status lower_like(nntc_compiler *compiler, const nntc_program *full, nntc_sizes sizes, program_pair *pair,
                              bool *same_ops) {
  NNTC_TRY(lower_both(compiler, full->phase, full->variant, full->sizes, sizes, &pair->full, &pair->smaller));
  *same_ops = have_same_ops(pair->full, pair->smaller);
  if (*same_ops && full->variant.micro_batches) {
    nntc_micro_batch_step(pair->full);
    nntc_micro_batch_step(pair->smaller);
  } else if (*same_ops && full->micro_program) {
    const nntc_sizes full_micro_batch = full->micro_program->sizes;
    const nntc_sizes micro_batch = {nntc_micro_batch_size(sizes.batch, full_micro_batch.batch), sizes.length};
    NNTC_TRY(lower_both(compiler, full->phase, full->variant, full_micro_batch, micro_batch, &pair->full->micro_program,
                        &pair->smaller->micro_program));
    *same_ops = have_same_ops(pair->full->micro_program, pair->smaller->micro_program);
    if (*same_ops) {
      nntc_micro_batch_range(pair->smaller, pair->full, full->micro_batched_ops);
      nntc_micro_batch_range(pair->full, pair->full, full->micro_batched_ops);
    }
  }
  NNTC_TRY(pair->full->graph.status);
  return pair->smaller->graph.status;
}

static nntc_status rematerialize_like(const nntc_program *full, const program_pair *pair) {
  nntc_graph *g = &pair->smaller->graph;
  nntc_liveness liveness;
  if (!full->remat.max_bytes) return NNTC_OK;
  NNTC_TRY(nntc_analyze_liveness(&pair->full->graph, &pair->full->device, &liveness));
  liveness.ops = g->ops;
  (void)nntc_rematerialize(g, &liveness, full->remat, &(nntc_range){0});
  return g->status;
}

static nntc_status reuse_plan(nntc_compiler *compiler, const nntc_program *full, nntc_sizes sizes,
                              nntc_program **program) {
  program_pair pair = {0};
  bool same_ops = false;
  *program = NULL;
  nntc_status status = lower_like(compiler, full, sizes, &pair, &same_ops);
  if (status != NNTC_OK || !same_ops) goto done;
  status = rematerialize_like(full, &pair);
  if (status != NNTC_OK || !nntc_fits_buffers_of(pair.smaller, full)) goto done;

  nntc_program_destroy(pair.full); /* Freeing it before finishing the other lowers the peak. */
  pair.full = NULL;
  pair.smaller->buffers = full->buffers;
  status = nntc_program_finish(pair.smaller, compiler);
  if (status != NNTC_OK) goto done;
  *program = pair.smaller;
  pair.smaller = NULL;
done:
  nntc_program_destroy(pair.full);
  nntc_program_destroy(pair.smaller);
  return status;
}

static nntc_status fingerprint_at(nntc_compiler *compiler, nntc_phase phase, nntc_sizes sizes, uint64_t *result) {
  nntc_program *lowered;
  NNTC_TRY(nntc_program_lower(compiler, phase, sizes, (nntc_variant){.is_silent = true}, &lowered));
  *result = lowered->lowered_fingerprint;
  nntc_program_destroy(lowered);
  return NNTC_OK;
}

/* The requests whose plans serve all batch sizes and all lengths of one bucket. The first is for the full batch. */
typedef struct {
  nntc_fit_request items[3];
  size_t count;
} bucket_requests;

static nntc_status list_requests(nntc_compiler *compiler, nntc_fit_request full, int64_t length,
                                 bucket_requests *requests) {
  const nntc_sizes one_sample = {1, length};
  uint64_t of_full, of_one;
  full.sizes = (nntc_sizes){compiler->module.max_sizes.batch, length};
  full.is_silent = true;
  *requests = (bucket_requests){{full, full, full}, 1};
  requests->items[1].sizes = one_sample;
  requests->items[2].single_sample_micro_batches = true;
  if (full.sizes.batch == 1 && length == compiler->module.max_sizes.length) return NNTC_OK;

  /* No budget helps with sizes that the model does not take. */
  nntc_status status = fingerprint_at(compiler, full.phase, full.sizes, &of_full);
  if (status == NNTC_BAD_MODEL) requests->count = 0;
  if (status == NNTC_OK) status = fingerprint_at(compiler, full.phase, one_sample, &of_one);
  if (status != NNTC_OK) return status == NNTC_BAD_MODEL ? NNTC_OK : status;
  if (of_one != of_full) requests->count = full.sizes.batch > 2 ? 3 : 2;
  return NNTC_OK;
}

typedef nntc_status request_fn(nntc_compiler *compiler, const nntc_fit_request *request, void *result);

/* Visits the requests that a budget must meet besides the one for the largest sizes. */
static nntc_status visit_other_requests(nntc_compiler *compiler, const nntc_fit_request *full, request_fn *visit,
                                        void *result) {
  int64_t length = full->sizes.length;
  do {
    bucket_requests requests;
    NNTC_TRY(list_requests(compiler, *full, length, &requests));
    for (size_t i = length == full->sizes.length ? 1 : 0; i < requests.count; i++) {
      NNTC_TRY(visit(compiler, &requests.items[i], result));
    }
    NNTC_TRY(nntc_next_length_bucket(compiler, full->phase, length, &length));
  } while (length);
  return NNTC_OK;
}

static nntc_status check_fit(nntc_compiler *compiler, const nntc_fit_request *request, void *result) {
  bool *fit = result;
  nntc_program *program;
  if (!*fit) return NNTC_OK;
  NNTC_TRY(nntc_fit_program(compiler, request, NULL, &program));
  *fit = program != NULL;
  nntc_program_destroy(program);
  return NNTC_OK;
}

nntc_status nntc_smaller_sizes_fit(nntc_compiler *compiler, const nntc_fit_request *request, bool *fit) {
  *fit = true;
  return visit_other_requests(compiler, request, check_fit, fit);
}

static nntc_status raise_to_min_arena(nntc_compiler *compiler, const nntc_fit_request *request, void *result) {
  size_t *bytes = result, min_bytes;
  if (request->sizes.length < compiler->module.max_sizes.length) {
    /* A shorter length nearly always fits, which is far quicker to check than to find its minimum arena. */
    nntc_fit_request attempt = *request;
    bool fit = true;
    attempt.max_bytes = *bytes;
    NNTC_TRY(check_fit(compiler, &attempt, &fit));
    if (fit) return NNTC_OK;
  }
  NNTC_TRY(nntc_min_arena(compiler, request, *bytes, &min_bytes));
  *bytes = nntc_max_bytes(*bytes, min_bytes);
  return NNTC_OK;
}

nntc_status nntc_smaller_sizes_least_arena(nntc_compiler *compiler, const nntc_fit_request *request, size_t *bytes) {
  return visit_other_requests(compiler, request, raise_to_min_arena, bytes);
}

/* Compiles again the programs that nntc_smaller_sizes_fit has tried for the request's bucket, and reuses a plan. */
static nntc_status reuse_plan_of_bucket(nntc_compiler *compiler, const nntc_fit_request *request,
                                        nntc_program **program) {
  int64_t longest, next = compiler->module.max_sizes.length;
  do {
    longest = next;
    if (longest == request->sizes.length) break;
    NNTC_TRY(nntc_next_length_bucket(compiler, request->phase, longest, &next));
  } while (next >= request->sizes.length);

  bucket_requests requests;
  NNTC_TRY(list_requests(compiler, *request, longest, &requests));
  for (size_t i = 0; !*program && i < requests.count; i++) {
    nntc_program *larger;
    if (requests.items[i].sizes.batch < request->sizes.batch) continue;
    NNTC_TRY(nntc_fit_program(compiler, &requests.items[i], NULL, &larger));
    const nntc_status status = larger ? reuse_plan(compiler, larger, request->sizes, program) : NNTC_OK;
    nntc_program_destroy(larger);
    NNTC_TRY(status);
  }
  return NNTC_OK;
}

nntc_status nntc_fit_smaller_sizes(nntc_compiler *compiler, const nntc_fit_request *request, const nntc_program *full,
                                   nntc_program **program) {
  nntc_fit_request attempt = *request;
  attempt.max_bytes = request->spare_bytes;
  attempt.keeps_results = !full->is_under_pressure;
  NNTC_TRY(nntc_fit_program(compiler, &attempt, NULL, program));
  if (!*program) NNTC_TRY(reuse_plan(compiler, full, request->sizes, program));
  if (*program) return NNTC_OK;

  attempt.max_bytes = request->max_bytes;
  attempt.spare_bytes = 0;
  attempt.keeps_results = request->keeps_results;
  NNTC_TRY(nntc_fit_program(compiler, &attempt, NULL, program));
  return *program ? NNTC_OK : reuse_plan_of_bucket(compiler, &attempt, program);
}
