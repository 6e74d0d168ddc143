/* A shorter length can lower to other ops, as when an axis shrinks to 1, and can take more scratch, as when a
 * convolution changes its kernel. So each length is lowered and compared. If that would take too long, all short
 * lengths are tried and the longer ones at growing intervals; a change within an interval is found by bisection. */
#include "nntrainer-c/schedule/length_buckets.h"

#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/fit.h"

/* Every length is tried until their programs have this many ops in total, and at least up to MIN_DENSE_LENGTHS. */
enum { MAX_OPS_TO_LOWER = 100000, MIN_DENSE_LENGTHS = 16 };

bool nntc_fits_buffers_of(const nntc_program *program, const nntc_program *larger) {
  const nntc_graph *g = &program->graph, *other = &larger->graph;
  bool fits = nntc_graph_fingerprint(g) == nntc_graph_fingerprint(other);
  for (nntc_value value = 1; fits && value < (nntc_value)g->values.count; value++) {
    fits = nntc_tensor_bytes(nntc_tensor_of(g, value)) <= nntc_tensor_bytes(nntc_tensor_of(other, value));
  }
  for (size_t i = 0; fits && i < g->ops.count; i++) {
    fits = nntc_op_scratch_bytes(g, &g->ops.items[i], &program->device) <=
           nntc_op_scratch_bytes(other, &other->ops.items[i], &program->device);
  }
  return fits;
}

/* Leaves the program null if the model does not accept these sizes. */
static nntc_status try_lower(nntc_compiler *compiler, nntc_phase phase, nntc_sizes sizes, int64_t time_chunks,
                             nntc_program **lowered) {
  const nntc_variant variant = {.time_chunks = time_chunks, .is_silent = true};
  const nntc_status status = nntc_program_lower(compiler, phase, sizes, variant, lowered);
  return status == NNTC_BAD_MODEL ? NNTC_OK : status;
}

/* A length that the model does not take, such as one below a kernel's size, needs no plan and is in any bucket. */
static nntc_status is_in_bucket(nntc_compiler *compiler, const nntc_program *longest, int64_t length, bool *is_in) {
  const nntc_sizes sizes = {longest->sizes.batch, length};
  nntc_program *lowered;
  NNTC_TRY(try_lower(compiler, longest->phase, sizes, longest->variant.time_chunks, &lowered));
  *is_in = !lowered || nntc_fits_buffers_of(lowered, longest);
  nntc_program_destroy(lowered);
  return NNTC_OK;
}

/* Raises `next` to the longest length that is outside the bucket of `longest`. */
static nntc_status find_end_of_bucket(nntc_compiler *compiler, const nntc_program *longest, int64_t *next) {
  const int64_t dense = nntc_max(MAX_OPS_TO_LOWER / (int64_t)(longest->graph.ops.count + 1), MIN_DENSE_LENGTHS);
  int64_t inside = longest->sizes.length;
  bool bisects = false;
  while (inside > *next + 1) {
    const int64_t step = bisects ? (inside - *next) / 2 : nntc_ceil_div(inside, dense);
    const int64_t length = nntc_max(inside - step, *next + 1);
    bool is_in;
    NNTC_TRY(is_in_bucket(compiler, longest, length, &is_in));
    if (is_in) {
      inside = length;
    } else {
      *next = length;
      bisects = true;
    }
  }
  return NNTC_OK;
}

/* Tries each number of time chunks, the largest first, since its buckets are the smallest. */
static nntc_status find_next_for_sizes(nntc_compiler *compiler, nntc_phase phase, nntc_sizes sizes, int64_t *next) {
  bool has_sequences = true;
  for (size_t i = NNTC_TIME_CHUNK_CHOICES; i-- && has_sequences && *next + 1 < sizes.length;) {
    nntc_program *longest;
    NNTC_TRY(try_lower(compiler, phase, sizes, nntc_time_chunks[i], &longest));
    if (!longest) continue;
    has_sequences = longest->graph.has_long_sequence;
    const nntc_status status = find_end_of_bucket(compiler, longest, next);
    nntc_program_destroy(longest);
    NNTC_TRY(status);
  }
  return NNTC_OK;
}

nntc_status nntc_next_length_bucket(nntc_compiler *compiler, nntc_phase phase, int64_t longest, int64_t *next) {
  const int64_t batch = compiler->module.max_sizes.batch;
  *next = 0;
  NNTC_TRY(find_next_for_sizes(compiler, phase, (nntc_sizes){batch, longest}, next));
  return batch > 1 ? find_next_for_sizes(compiler, phase, (nntc_sizes){1, longest}, next) : NNTC_OK;
}
