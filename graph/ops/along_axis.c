#include "graph/ops/along_axis.h"

/* What an op works out for an index serves a whole block, whose lines should stay in the cache meanwhile. */
enum { MAX_ROWS = 32, MAX_COLUMNS = 2048 };

typedef struct {
  const nntc_call *call;
  nntc_axis_block_fn *run;
  nntc_axis_block whole;
  int64_t block_rows, blocks_per_row;
} axis_job;

static void run_blocks(const void *context, int64_t begin, int64_t end) {
  const axis_job *job = context;
  const int64_t bytes = (int64_t)job->call->out[0]->dtype->block_bytes;
  for (int64_t i = begin; i < end; i++) {
    const int64_t row = i / job->blocks_per_row * job->block_rows, column = i % job->blocks_per_row * MAX_COLUMNS;
    nntc_axis_block block = job->whole;
    block.x = (const char *)block.x + (row * block.x_row + column) * bytes;
    block.y = (char *)block.y + (row * block.y_row + column) * bytes;
    block.rows = nntc_min(block.rows - row, job->block_rows);
    block.columns = nntc_min(block.columns - column, MAX_COLUMNS);
    job->run(job->call, &block);
  }
}

void nntc_run_along_axis(const nntc_call *call, int axis, nntc_axis_block_fn *run) {
  const nntc_tensor *x = call->in[0], *y = call->out[0];
  const int64_t x_size = x->shape.dims[axis], y_size = y->shape.dims[axis];
  const int64_t step = nntc_layout_stride(&y->shape, y->layout, axis), rows = nntc_tensor_elements(y) / y_size / step;
  const axis_job job = {call,
                        run,
                        {x->data, y->data, x_size, y_size, rows, step, x_size * step, y_size * step, step},
                        nntc_clamp(MAX_COLUMNS / step, 1, MAX_ROWS),
                        nntc_ceil_div(step, MAX_COLUMNS)};
  const int64_t work = job.block_rows * nntc_min(step, MAX_COLUMNS) * (x_size + y_size);
  nntc_threads_split(call->device->threads, nntc_ceil_div(rows, job.block_rows) * job.blocks_per_row, work, run_blocks,
                     &job);
}

nntc_status nntc_infer_resized_axis(const nntc_call *call, nntc_tensor *out) {
  const nntc_resized_axis *p = call->params;
  out[0].shape.dims[p->axis] = p->size;
  out[0].dtype = call->in[0]->dtype;
  return NNTC_OK;
}

bool nntc_batch_along_axis(nntc_batch_query *q) {
  q->out[0] = q->in[0];
  return !nntc_holds_batch(q->in[0]) || q->in[0].axis != ((const nntc_resized_axis *)q->call->params)->axis;
}
