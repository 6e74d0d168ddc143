/* Copying values between the arena and the swap files. */
#include "graph/ops/memory_ops.h"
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

static void page_in_run(const nntc_call *call) {
  nntc_pager *pager = call->step->pager;
  pager->status =
      nntc_swap_read(file_with(pager, call->in[0]), call->in[0]->data, call->out[0]->data, bytes_of(call->in[0]));
}

void nntc_prefetch_page(const nntc_pager *pager, const nntc_call *page_in) {
  nntc_swap_prefetch(file_with(pager, page_in->in[0]), page_in->in[0]->data, bytes_of(page_in->in[0]));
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
