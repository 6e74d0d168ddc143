#include "graph/ops/strided.h"

#include <assert.h>
#include <string.h>

enum { CHUNK = 512 }; /* So many elements of a broadcast input are repeated on the stack, for a kernel to read. */

/* The output's axes in memory order, the innermost first. Those that all inputs step through alike are merged. */
typedef struct {
  const nntc_call *call;
  nntc_elementwise_fn *run;
  int inputs, rank;
  int64_t sizes[NNTC_MAX_RANK], strides[NNTC_MAX_STRIDED_INPUTS][NNTC_MAX_RANK];
} strided_loop;

static void add_axis(strided_loop *loop, int axis) {
  const nntc_tensor *y = loop->call->out[0];
  if (y->shape.dims[axis] == 1) return;
  const int last = loop->rank - 1;
  bool merges = loop->rank > 0;
  for (int in = 0; in < loop->inputs; in++) {
    const nntc_shape *x = &loop->call->in[in]->shape;
    const int64_t stride = x->dims[axis] == 1 ? 0 : nntc_layout_stride(x, y->layout, axis);
    loop->strides[in][loop->rank] = stride;
    merges = merges && stride == loop->strides[in][last] * loop->sizes[last];
  }
  if (merges) {
    loop->sizes[last] *= y->shape.dims[axis];
  } else {
    loop->sizes[loop->rank++] = y->shape.dims[axis];
  }
}

static void *element_at(const nntc_tensor *tensor, int64_t index) {
  return (char *)tensor->data + (size_t)index * tensor->dtype->block_bytes;
}

static void run_contiguous(const void *job, int64_t begin, int64_t end) {
  const strided_loop *loop = job;
  const void *x[NNTC_MAX_STRIDED_INPUTS] = {0};
  for (int in = 0; in < loop->inputs; in++) x[in] = element_at(loop->call->in[in], begin);
  loop->run(loop->call, element_at(loop->call->out[0], begin), x, end - begin);
}

typedef union {
  float floats[CHUNK];
  int32_t integers[CHUNK];
  int16_t wide_codes[CHUNK];
  uint8_t bools[CHUNK];
} repeated;

static void repeat(repeated *copies, int64_t at, const nntc_tensor *tensor, int64_t index, int64_t count) {
  if (tensor->dtype == &nntc_dtype_fp32) {
    const float value = nntc_floats(tensor)[index];
    for (int64_t i = 0; i < count; i++) copies->floats[at + i] = value;
  } else if (tensor->dtype == &nntc_dtype_int32) {
    const int32_t value = ((const int32_t *)tensor->data)[index];
    for (int64_t i = 0; i < count; i++) copies->integers[at + i] = value;
  } else if (tensor->dtype == &nntc_dtype_int16) {
    const int16_t value = ((const int16_t *)tensor->data)[index];
    for (int64_t i = 0; i < count; i++) copies->wide_codes[at + i] = value;
  } else {
    memset(copies->bools + at, ((const uint8_t *)tensor->data)[index], (size_t)count);
  }
}

/* Along the innermost axis, each input's stride is 1 or 0. */
static void run_row(const strided_loop *loop, int64_t first, const int64_t *offsets, int64_t count) {
  const nntc_call *call = loop->call;
  repeated copies[NNTC_MAX_STRIDED_INPUTS];
  const void *x[NNTC_MAX_STRIDED_INPUTS] = {0};
  int64_t chunk = count;
  for (int in = 0; in < loop->inputs; in++) {
    if (loop->strides[in][0]) continue;
    chunk = nntc_min(count, CHUNK);
    repeat(&copies[in], 0, call->in[in], offsets[in], chunk);
    x[in] = &copies[in];
  }
  for (int64_t done = 0; done < count; done += chunk) {
    for (int in = 0; in < loop->inputs; in++) {
      if (loop->strides[in][0]) x[in] = element_at(call->in[in], offsets[in] + done);
    }
    loop->run(call, element_at(call->out[0], first + done), x, nntc_min(chunk, count - done));
  }
}

static void gather_rows(const strided_loop *loop, int in, int64_t offset, int64_t rows, repeated *copies) {
  const nntc_tensor *x = loop->call->in[in];
  const int64_t width = loop->sizes[0];
  const size_t row_bytes = (size_t)width * x->dtype->block_bytes;
  for (int64_t row = 0; row < rows; row++, offset += loop->strides[in][1]) {
    if (loop->strides[in][0]) {
      memcpy((char *)copies + (size_t)row * row_bytes, element_at(x, offset), row_bytes);
    } else {
      repeat(copies, row * width, x, offset, width);
    }
  }
}

/* Short rows, such as an image's channels, go to the kernel several at a time. */
static void run_short_rows(const strided_loop *loop, int64_t first, const int64_t *offsets, int64_t rows) {
  const nntc_call *call = loop->call;
  const int64_t width = loop->sizes[0], chunk = CHUNK / width;
  repeated copies[NNTC_MAX_STRIDED_INPUTS];
  const void *x[NNTC_MAX_STRIDED_INPUTS] = {0};
  for (int64_t done = 0; done < rows; done += chunk) {
    const int64_t count = nntc_min(chunk, rows - done);
    for (int in = 0; in < loop->inputs; in++) {
      const int64_t *strides = loop->strides[in], offset = offsets[in] + done * strides[1];
      const bool is_contiguous = strides[0] && strides[1];
      x[in] = is_contiguous ? element_at(call->in[in], offset) : &copies[in];
      if (!is_contiguous && (strides[1] || !done)) gather_rows(loop, in, offset, count, &copies[in]);
    }
    loop->run(call, element_at(call->out[0], first + done * width), x, count * width);
  }
}

static void run_strided(const void *job, int64_t begin, int64_t end) {
  const strided_loop *loop = job;
  int64_t index[NNTC_MAX_RANK] = {0}, rest = begin;
  for (int axis = 0; axis < loop->rank; axis++) {
    index[axis] = rest % loop->sizes[axis];
    rest /= loop->sizes[axis];
  }
  for (int64_t at = begin; at < end;) {
    int64_t offsets[NNTC_MAX_STRIDED_INPUTS] = {0};
    for (int in = 0; in < loop->inputs; in++) {
      for (int axis = 0; axis < loop->rank; axis++) offsets[in] += index[axis] * loop->strides[in][axis];
    }
    const int64_t width = loop->sizes[0];
    if (loop->rank > 1 && width <= CHUNK / 2 && !index[0] && end - at >= width) {
      const int64_t rows = nntc_min(loop->sizes[1] - index[1], (end - at) / width);
      run_short_rows(loop, at, offsets, rows);
      at += rows * width;
      index[1] += rows - 1;
    } else {
      const int64_t count = nntc_min(width - index[0], end - at);
      run_row(loop, at, offsets, count);
      at += count;
    }
    index[0] = 0;
    for (int axis = 1; axis < loop->rank && ++index[axis] == loop->sizes[axis]; axis++) index[axis] = 0;
  }
}

void nntc_run_elementwise(const nntc_call *call, int inputs, int64_t work, nntc_elementwise_fn *run) {
  const nntc_tensor *y = call->out[0];
  const int64_t elements = nntc_tensor_elements(y);
  assert(inputs <= NNTC_MAX_STRIDED_INPUTS);
  strided_loop loop = {call, run, inputs};
  bool broadcasts = false;
  for (int in = 0; in < inputs; in++) broadcasts |= nntc_tensor_elements(call->in[in]) != elements;
  if (broadcasts) {
    const bool is_channels_last = y->layout == NNTC_CHANNELS_LAST && y->shape.rank > 1;
    if (is_channels_last) add_axis(&loop, 1);
    for (int axis = y->shape.rank - 1; axis >= 0; axis--) {
      if (axis != 1 || !is_channels_last) add_axis(&loop, axis);
    }
  }
  nntc_threads_split(call->device->threads, elements, work, broadcasts ? run_strided : run_contiguous, &loop);
}

nntc_status nntc_infer_broadcast_shape(const nntc_call *call, int core_axes, nntc_tensor *out) {
  nntc_shape *shape = &out[0].shape;
  for (int in = 1; in < NNTC_MAX_INPUTS && call->in[in]->dtype; in++) {
    const nntc_shape *x = &call->in[in]->shape;
    bool fits = x->rank == shape->rank;
    for (int axis = 0; fits && axis < x->rank - core_axes; axis++) {
      if (shape->dims[axis] == 1) shape->dims[axis] = x->dims[axis];
      fits = x->dims[axis] == 1 || x->dims[axis] == shape->dims[axis];
    }
    if (fits) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "the shapes %s and %s differ", nntc_shape_format(&call->in[0]->shape).text,
                     nntc_shape_format(x).text);
  }
  return NNTC_OK;
}

nntc_status nntc_infer_pair(const nntc_call *call, int first, nntc_tensor *out) {
  const nntc_dtype *a = call->in[first]->dtype, *b = call->in[first + 1]->dtype;
  if (!a || !b) return NNTC_FAIL(NNTC_BAD_MODEL, "an operand is missing");
  if (a != b) return NNTC_FAIL(NNTC_BAD_MODEL, "the dtypes %s and %s differ; cast one of them", a->name, b->name);
  out[0].dtype = a;
  return nntc_infer_broadcast_shape(call, 0, out);
}

int64_t nntc_broadcast_index(const nntc_shape *full, const nntc_shape *small, int axes, int64_t index) {
  int64_t result = 0, stride = 1;
  for (int axis = axes - 1; axis >= 0; axis--) {
    if (small->dims[axis] > 1) result += index % full->dims[axis] * stride;
    index /= full->dims[axis];
    stride *= small->dims[axis];
  }
  return result;
}
