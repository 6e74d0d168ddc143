/* Copying values between the arena and the swap files, and from mapped files. */
#include "graph/ops/memory_ops.h"
#include "graph/parameter.h"
#include "tensor/quant/groups.h"

static const nntc_swap *file_with(const nntc_pager *pager, const nntc_tensor *paged) {
  return pager->files[!nntc_swap_holds(pager->files[0], paged->data)];
}

/* A weight's scales follow its payload, and travel with it. */
static size_t bytes_of(const nntc_tensor *tensor) {
  return tensor->scales ? nntc_tensor_footprint(tensor) : nntc_tensor_bytes(tensor);
}

static void write_to(const nntc_call *call, const nntc_tensor *paged, const nntc_tensor *from) {
  nntc_pager *pager = call->step->pager;
  pager->status = nntc_swap_write(file_with(pager, paged), paged->data, from->data, bytes_of(paged));
}

static void page_out_run(const nntc_call *call) { write_to(call, call->out[0], call->in[0]); }
static void write_back_run(const nntc_call *call) { write_to(call, call->in[0], call->in[1]); }

/* Returns null for a value in a swap file. */
static const nntc_mapping *mapping_with(const nntc_pager *pager, const nntc_tensor *paged) {
  if (nntc_swap_holds(file_with(pager, paged), paged->data)) return NULL;
  for (size_t i = 0; i < pager->parameters->list.count; i++) {
    const nntc_mapping *mapping = pager->parameters->list.items[i].mapping;
    if (mapping && (uintptr_t)paged->data - (uintptr_t)mapping->start < mapping->bytes) return mapping;
  }
  return NULL;
}

/* A mapped weight's scales are in the swap file. */
static nntc_status read_paged(const nntc_pager *pager, const nntc_tensor *paged, const nntc_tensor *to) {
  const nntc_mapping *mapping = mapping_with(pager, paged);
  if (!mapping) return nntc_swap_read(file_with(pager, paged), paged->data, to->data, bytes_of(paged));
  NNTC_TRY(nntc_mapping_read(mapping, paged->data, to->data, nntc_tensor_bytes(paged)));
  return paged->scales ? nntc_swap_read(pager->files[0], paged->scales, to->scales, nntc_qparams_bytes(paged))
                       : NNTC_OK;
}

static void page_in_run(const nntc_call *call) {
  call->step->pager->status = read_paged(call->step->pager, call->in[0], call->out[0]);
}

void nntc_prefetch_page(const nntc_pager *pager, const nntc_call *page_in) {
  const nntc_tensor *paged = page_in->in[0];
  if (mapping_with(pager, paged)) {
    nntc_mapping_prefetch(paged->data, nntc_tensor_bytes(paged));
  } else {
    nntc_swap_prefetch(file_with(pager, paged), paged->data, bytes_of(paged));
  }
}

const nntc_op_type nntc_op_page_out = {.name = "page_out", NNTC_DESCRIBED_OP, .run = page_out_run};
const nntc_op_type nntc_op_page_in = {.name = "page_in", NNTC_DESCRIBED_OP, .run = page_in_run};
const nntc_op_type nntc_op_write_back = {
    .name = "write_back",
    .run = write_back_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .updated_inputs = 1,
    .dtypes = {NNTC_TAKES_ANY, NNTC_TAKES_ANY},
};
