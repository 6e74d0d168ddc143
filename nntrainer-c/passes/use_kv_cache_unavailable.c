/* The pass for generation in a build without -Dtext. */
#include "nntrainer-c/passes/use_kv_cache.h"

int64_t nntc_use_kv_cache(const nntc_trace *trace, nntc_generation_stage stage, int thread_count) {
  return NNTC_GRAPH_FAIL(trace->graph, "this build generates no text; build with -Dtext=enabled");
}
