#include "nntrainer-c/params/sharing.h"

#include <string.h>

#include "base/sizes.h"

static const nntc_parameter *counterpart(const nntc_store *store, const nntc_parameter *parameter) {
  const nntc_parameters *parameters = &store->state.parameters;
  size_t at;
  return nntc_name_index_find(&parameters->by_name, parameter->name, &at) ? &parameters->list.items[at] : NULL;
}

static nntc_status check_has_all(const nntc_store *store, const nntc_store *other, const char *which) {
  const nntc_parameters *wanted = &other->state.parameters;
  for (size_t at = 0; at < wanted->list.count; at++) {
    const nntc_parameter *p = &wanted->list.items[at];
    if (p->spec->role == NNTC_ROLE_OPTIMIZER_STATE) continue;
    const nntc_parameter *own = counterpart(store, p);
    if (own && nntc_shape_equal(&own->tensor.shape, &p->tensor.shape)) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "the models differ: the one that %s has no '%s' of the shape %s", which, p->name,
                     nntc_shape_format(&p->tensor.shape).text);
  }
  return NNTC_OK;
}

/* Weights in a swap file or in the application's block stay there. */
static bool must_move(const nntc_store *store, const nntc_store *from, const nntc_parameter *theirs) {
  const nntc_parameter *ours = counterpart(store, theirs);
  if (theirs->mapping || from->external.start || !nntc_store_can_map(from, theirs)) return false;
  return ours && nntc_store_can_map(store, ours) && !ours->is_in_file && !theirs->is_in_file &&
         nntc_same_format(&ours->tensor, &theirs->tensor);
}

static size_t room_for(const nntc_parameter *parameter) {
  return nntc_align(nntc_tensor_bytes(&parameter->tensor), NNTC_VECTOR_ALIGNMENT);
}

/* The pool gives back each weight's pages once that has moved, so the process never holds them all twice. */
static nntc_status move_to_shared_block(const nntc_store *store, nntc_store *from) {
  nntc_parameter *first = from->state.parameters.list.items, *end = first + from->state.parameters.list.count;
  size_t bytes = 0;
  for (const nntc_parameter *p = first; p < end; p++) bytes += must_move(store, from, p) ? room_for(p) : 0;
  if (!bytes) return NNTC_OK;
  nntc_mapping *block;
  NNTC_TRY(nntc_mapping_allocate(from->context, bytes, &block));
  unsigned char *place = block->start;
  for (nntc_parameter *p = first; p < end; p++) {
    if (!must_move(store, from, p)) continue;
    nntc_store_map(from, p, block, memcpy(place, p->tensor.data, nntc_tensor_bytes(&p->tensor)));
    place += room_for(p);
  }
  nntc_mapping_release(block);
  return NNTC_OK;
}

/* Gives the parameter's weight file a number among the store's own files. Only the first call for a file can fail. */
static nntc_status adopt_base_file(nntc_store *store, const nntc_store *from, size_t *number) {
  if (!*number) return NNTC_OK;
  const nntc_known_file *file = &from->known_files.list.items[*number - 1];
  return nntc_known_files_add(&store->known_files, file->identity, file->path, number);
}

nntc_status nntc_store_share(nntc_store *store, nntc_store *from) {
  nntc_parameters *parameters = &store->state.parameters;
  NNTC_TRY(check_has_all(store, from, "takes them"));
  NNTC_TRY(check_has_all(from, store, "gives the weights"));
  for (size_t i = 0; i < from->state.parameters.list.count; i++) {
    NNTC_TRY(adopt_base_file(store, from, &(size_t){from->state.parameters.list.items[i].base_file}));
  }
  NNTC_TRY(move_to_shared_block(store, from));
  for (size_t i = 0; i < parameters->list.count; i++) nntc_store_unmap(store, &parameters->list.items[i], false);
  store->generation++;
  const nntc_status status = nntc_store_copy_from(store, &from->state, false);
  for (nntc_parameter *p = parameters->list.items; p < parameters->list.items + parameters->list.count; p++) {
    if (status != NNTC_OK || adopt_base_file(store, from, &p->base_file) != NNTC_OK) nntc_forget_base(p);
  }
  parameters->is_inconsistent = status != NNTC_OK;
  nntc_store_set_steps(store, 0);
  return status;
}
