/* The writer of log-mel frames. The windowed DFT is a convolution, which every runtime has and ours can import. */
#include <math.h>

#include "graph/ops/mel.h"
#include "nntrainer-c/frontends/onnx/export/exporter.h"

/* No filter has a weight for the Nyquist frequency, so there are only n_fft / 2 bins. Their cosines come first. */
static nntc_status read_basis(void *self, int64_t first, int64_t count, float *values) {
  const nntc_mel_params *p = self;
  for (int64_t i = first; i < first + count; i++) {
    const int64_t row = i / p->n_fft, sample = i % p->n_fft, bins = p->n_fft / 2;
    const double angle = 2 * M_PI * (double)(row % bins * sample % p->n_fft) / (double)p->n_fft;
    values[i - first] = (float)(nntc_mel_window(p, sample) * (row < bins ? cos(angle) : sin(angle)));
  }
  return NNTC_OK;
}

/* A row for each mel, which sums the squares of both parts of each bin. */
static nntc_status read_filters(void *self, int64_t first, int64_t count, float *values) {
  const nntc_mel_params *p = self;
  nntc_mel_filter filter = {0};
  for (int64_t i = first; i < first + count; i++) {
    if (i == first || i % p->n_fft == 0) filter = nntc_mel_filter_at(p, i / p->n_fft);
    const int64_t bin = i % (p->n_fft / 2);
    values[i - first] = bin >= filter.bins.begin && bin < filter.bins.end ? nntc_mel_weight(&filter, bin) : 0;
  }
  return NNTC_OK;
}

static nntc_symbol *write_mel_spectrogram(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_mel_params *p = op->params;
  const nntc_dims waveform = nntc_dims_of(e, op->in[0]), result = nntc_dims_of(e, op->out[0]);
  nntc_size signals = nntc_dims_product(e, &waveform, 0, 2), padding = nntc_fixed_size(e, p->padding);
  nntc_symbol *x = nntc_operand_as(e, op->in[0], NNTC_DIMS(signals, nntc_fixed_size(e, 1), waveform.dims[3]));
  if (p->padding) x = nntc_pad_node(e, x, 2, padding, padding, p->reflects ? "reflect" : "constant");

  nntc_symbol *basis = nntc_new_initializer(b, NULL, NNTC_ONNX_FLOAT, NNTC_SHAPE(p->n_fft, 1, p->n_fft));
  nntc_symbol *filters = nntc_new_initializer(b, NULL, NNTC_ONNX_FLOAT, NNTC_SHAPE(p->mel_bins, p->n_fft));
  basis->numbers = (nntc_source){read_basis, (void *)p};
  filters->numbers = (nntc_source){read_filters, (void *)p};
  nntc_symbol *parts = nntc_with_ints(b, NNTC_NODE(b, "Conv", x, basis), "strides", &p->hop_length, 1);
  nntc_symbol *y = NNTC_NODE(b, "MatMul", filters, NNTC_NODE(b, "Mul", parts, parts));
  y = NNTC_NODE(b, "Log", NNTC_NODE(b, "Add", y, nntc_float_literal(b, (float)p->log_offset)));
  y = nntc_transpose_node(b, y, (nntc_axes){{0, 2, 1}}, 3);
  return nntc_with_dims(y, NNTC_DIMS(signals, result.dims[2], result.dims[3]));
}

const nntc_op_writer_row nntc_audio_writers[] = {{"mel_spectrogram", write_mel_spectrogram}, {0}};
