#include "nntrainer-c/budget/imitate.h"

#include <string.h>

#include "nntrainer-c/budget/slicing.h"

static nntc_status draft_like(nntc_blueprint *blueprint, const nntc_program *full, int64_t batch,
                              nntc_program **program) {
  nntc_variant variant = full->variant;
  variant.is_trial = true;
  if (variant.slices > 1) variant.slices = batch / nntc_slice_size(batch, full->batch / variant.slices);
  NNTC_TRY(nntc_program_draft(blueprint, full->purpose, batch, variant, program));
  if (variant.slices > 1) nntc_slice_whole_step(*program);
  return (*program)->graph.status;
}

static bool have_same_ops(const nntc_graph *a, const nntc_graph *b) {
  bool same = a->ops.count == b->ops.count && a->values.count == b->values.count;
  for (size_t i = 0; same && i < a->ops.count; i++) {
    const nntc_op *one = &a->ops.items[i], *other = &b->ops.items[i];
    same = one->type == other->type && !memcmp(one->in, other->in, sizeof one->in) &&
           !memcmp(one->out, other->out, sizeof one->out);
  }
  return same;
}

static bool take_offsets(nntc_buffer_list *list, const nntc_buffer_list *larger) {
  bool fits = list->count == larger->count;
  for (size_t i = 0; fits && i < list->count; i++) {
    const nntc_request *need = &list->items[i].request, *room = &larger->items[i].request;
    fits = need->bytes <= room->bytes && need->alignment <= room->alignment && need->first >= room->first &&
           need->last <= room->last;
    list->items[i].offset = larger->items[i].offset;
  }
  return fits;
}

static nntc_status imitate(const nntc_program *full, nntc_program *pattern, nntc_program *program, bool *fits) {
  nntc_graph *g = &program->graph;
  nntc_buffers *buffers = &program->buffers;
  if (!have_same_ops(&pattern->graph, g)) return NNTC_OK;
  if (full->eviction.most_bytes) {
    nntc_uses uses;
    NNTC_TRY(nntc_find_uses(&pattern->graph, &pattern->device, &uses));
    uses.ops = g->ops;
    if (!nntc_evict(g, &uses, full->eviction, &(nntc_range){0})) return g->status;
  }
  NNTC_TRY(nntc_list_buffers(g, &program->device, true, buffers));
  *fits = take_offsets(&buffers->list, &full->buffers.list) && take_offsets(&buffers->in_file, &full->buffers.in_file);
  buffers->placement = full->buffers.placement;
  buffers->file_bytes = full->buffers.file_bytes;
  return NNTC_OK;
}

nntc_status nntc_imitate_program(nntc_blueprint *blueprint, const nntc_program *full, int64_t batch,
                                 nntc_program **program) {
  nntc_program *pattern = NULL;
  bool fits = false;
  *program = NULL;
  if (!blueprint->settings.model.memory_optimization) return NNTC_OK;
  nntc_status status = draft_like(blueprint, full, full->batch, &pattern);
  if (status == NNTC_OK) status = draft_like(blueprint, full, batch, program);
  if (status == NNTC_OK) status = imitate(full, pattern, *program, &fits);
  if (status == NNTC_OK && fits) status = nntc_program_finish(*program, blueprint);
  nntc_program_destroy(pattern);
  if (status == NNTC_OK && fits) return NNTC_OK;
  nntc_program_destroy(*program);
  *program = NULL;
  return status;
}
