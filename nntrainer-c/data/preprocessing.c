/* Applies image normalization and column standardization to a sample that has been read. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "nntrainer-c/data/attention_masks.h"
#include "nntrainer-c/data/dataset.h"

bool nntc_stretches_images(const nntc_data_options *options, const nntc_schema *schema) {
  if (options->resize != NNTC_AUTO) return options->resize == NNTC_STRETCH;
  return schema->resize && strcmp(schema->resize, nntc_resize_names[NNTC_STRETCH]) == 0;
}

/* Pixels far outside 0..1 are already normalized, or run to 255. Noise and resampling may overshoot a little. */
static nntc_status normalize_image(const nntc_schema *schema, const nntc_port *port, int64_t sample, float *values) {
  const float overshoot = 0.1f;
  const nntc_reals mean = schema->mean, deviation = schema->deviation;
  const int64_t channels = (int64_t)nntc_max_bytes(mean.count, deviation.count), area = port->info.elements / channels;
  const bool is_channels_last = nntc_image_is_channels_last(&port->info);
  const int64_t step = is_channels_last ? channels : 1;
  if (is_channels_last ? nntc_image_channels(&port->info) % channels : port->info.elements % channels) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the weights are for images of %" PRId64 " channels", channels);
  }
  for (int64_t channel = 0; channel < channels; channel++, values += is_channels_last ? 1 : area) {
    const float shift = mean.count ? (float)mean.items[(size_t)channel % mean.count] : 0;
    const float scale = deviation.count ? (float)deviation.items[(size_t)channel % deviation.count] : 1;
    for (int64_t i = 0; i < area * step; i += step) {
      if (values[i] < -overshoot || values[i] > 1 + overshoot) {
        return NNTC_FAIL(NNTC_BAD_DATA,
                         "sample %" PRId64
                         " has the value %g, but layer '%s' takes pixels from 0 to 1; the model "
                         "applies its mean and deviation itself",
                         sample, values[i], port->info.layer);
      }
      values[i] = (values[i] - shift) / scale;
    }
  }
  return NNTC_OK;
}

/* Stored elements that are wider than fp32 take the place of the values, and so do doubles, which may be null. */
static nntc_status standardize(const nntc_schema *schema, int64_t column, const nntc_elements *stored,
                               const double *doubles, const nntc_port *port, float *values) {
  const double *mean = schema->column_mean.items + column, *deviation = schema->column_deviation.items + column;
  const int64_t count = port->info.elements;
  double exact[1024];
  for (int64_t first = 0, run; first < count; first += run) {
    run = nntc_min(count - first, NNTC_COUNT(exact));
    if (nntc_elements_are_wide(stored)) {
      NNTC_TRY(nntc_elements_read_doubles(stored, first, run, exact));
    } else {
      for (int64_t i = 0; i < run; i++) exact[i] = doubles ? doubles[first + i] : values[first + i];
    }
    for (int64_t i = first; i < first + run; i++) values[i] = (float)((exact[i - first] - mean[i]) / deviation[i]);
  }
  const int64_t bad = nntc_find_invalid_value(values, count, port->is_mask);
  if (bad < 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 " is too large for fp32 once it is standardized", bad);
}

/* Files of floats may exceed full scale, and resampling overshoots. */
nntc_status nntc_check_waveform(const float *values, int64_t count) {
  const float headroom = 16;
  int64_t at = 0;
  while (at < count && fabsf(values[at]) <= headroom) at++;
  if (at == count) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 " is %g, but a waveform runs from -1 to 1%s", at, values[at],
                   isfinite(values[at]) ? "; divide 16-bit PCM by 32768" : "");
}

static nntc_status check_waveforms(nntc_ports inputs, int64_t sample, int64_t row, const nntc_tensor *batches) {
  for (size_t i = 0; i < inputs.count; i++) {
    const nntc_port_info *info = &inputs.items[i].info;
    if (!inputs.items[i].is_pcm) continue;
    NNTC_TRY_IN(nntc_check_waveform(nntc_sample_of(&batches[i], row), info->elements),
                "the input for layer '%s': sample %" PRId64, info->layer, sample);
  }
  return NNTC_OK;
}

nntc_status nntc_preprocess_row(const nntc_schema *schema, nntc_ports inputs, const nntc_dataset *dataset,
                                int64_t sample, int64_t row, const nntc_tensor *batches) {
  const nntc_data_kind *kind = dataset ? dataset->source.kind : NULL;
  if (!schema->column_mean.count && kind != &nntc_data_audio) NNTC_TRY(check_waveforms(inputs, sample, row, batches));
  if (nntc_schema_normalizes_arrays(schema) && kind != &nntc_data_dir && inputs.items->dtype == &nntc_dtype_fp32) {
    NNTC_TRY(normalize_image(schema, inputs.items, sample, nntc_sample_of(&batches[0], row)));
    kind = NULL;
  }
  if (schema->column_mean.count && schema->column_mean.count != (size_t)nntc_ports_elements(inputs)) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "each column of the inputs is standardized by itself, so samples must have max_length");
  }
  const bool is_located = kind && kind->locate_input && !schema->is_revision_1;
  int64_t column = 0;
  for (size_t port = 0; schema->column_mean.count && port < inputs.count; port++) {
    const int64_t size = inputs.items[port].info.elements;
    const nntc_elements stored = is_located ? kind->locate_input(dataset, sample, port) : (nntc_elements){0};
    const double *doubles =
        kind && kind->exact_input && !schema->is_revision_1 ? kind->exact_input(dataset, port) : NULL;
    column += size;
    if (inputs.items[port].dtype != &nntc_dtype_fp32) continue;
    NNTC_TRY_IN(
        standardize(schema, column - size, &stored, doubles, &inputs.items[port], nntc_sample_of(&batches[port], row)),
        "sample %" PRId64, sample);
  }
  return NNTC_OK;
}
