#include "nntrainer-c/frontends/nntrainer/bin_writer.h"

#include "base/sizes.h"
#include "nntrainer-c/frontends/nntrainer/weight_order.h"

typedef struct {
  nntc_region region;
  const nntc_parameters *parameters;
  const nntc_source *sources;
  nntc_band band;
  nntc_output *output;
} writer;

/* A source with no function gives zeros. */
static nntc_status write_tensor(writer *w, const nntc_parameter_spec *spec, nntc_source source) {
  nntc_reordering reordering = {source, spec, .to_nntrainer = true, .band = &w->band};
  if (source.read) source = nntc_source_of_reordering(&reordering);
  float values[NNTC_CHUNK_FLOATS] = {0};
  for (int64_t first = 0, total = nntc_shape_elements(&spec->shape); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    if (source.read) NNTC_TRY(source.read(source.self, first, count, values));
    NNTC_TRY(nntc_check_encodable(&nntc_dtype_fp32, first, count, values));
    NNTC_TRY(nntc_atomic_file_append(&w->output->file, values, (size_t)count * sizeof(float)));
  }
  return NNTC_OK;
}

static nntc_status write_moments(writer *w, size_t weight) {
  const nntc_parameter *parameter = &w->parameters->list.items[weight];
  size_t moments[2];
  NNTC_TRY(nntc_find_adam_moments(w->parameters, weight, &w->region, moments));
  for (int i = 0; i < 2; i++) {
    NNTC_TRY_IN(write_tensor(w, parameter->spec, moments[i] == SIZE_MAX ? (nntc_source){0} : w->sources[moments[i]]),
                "the moments of '%s'", parameter->name);
  }
  return NNTC_OK;
}

static uint64_t slot_bytes(const writer *w, nntc_bin_slot slot) {
  return (uint64_t)nntc_shape_elements(&w->parameters->list.items[slot.parameter].spec->shape) * sizeof(float);
}

static nntc_status write_file(writer *w, const nntc_bin_trailer *trailer) {
  nntc_bin_layout layout;
  NNTC_TRY(nntc_bin_compute_layout(&layout, w->parameters, NNTC_BIN_ALL_FP32, &w->region));
  for (size_t i = 0; i < layout.weights.count; i++) w->output->bytes += slot_bytes(w, layout.weights.items[i]);
  for (size_t i = 0; trailer && trailer->has_moments && i < layout.moments.count; i++) {
    w->output->bytes += 2 * slot_bytes(w, layout.moments.items[i]);
  }
  NNTC_TRY(nntc_output_open(w->output));
  if (w->output->is_dry_run) return NNTC_OK;

  for (size_t i = 0; i < layout.weights.count; i++) {
    const size_t index = layout.weights.items[i].parameter;
    const nntc_parameter *parameter = &w->parameters->list.items[index];
    if (!w->sources[index].read) continue;
    NNTC_TRY_IN(write_tensor(w, parameter->spec, w->sources[index]), "tensor '%s'", parameter->name);
  }
  if (trailer && trailer->has_moments) {
    NNTC_TRY(nntc_atomic_file_append(&w->output->file, NNTC_BIN_TAG, NNTC_BIN_TAG_BYTES));
    for (size_t i = 0; i < layout.moments.count; i++) NNTC_TRY(write_moments(w, layout.moments.items[i].parameter));
  }
  if (trailer) NNTC_TRY(nntc_atomic_file_append(&w->output->file, &trailer->counters, sizeof trailer->counters));
  return nntc_output_commit(w->output);
}

nntc_status nntc_bin_write(nntc_output *output, const nntc_parameters *parameters, const nntc_source *sources,
                           const nntc_bin_trailer *trailer) {
  writer w = {{.context = output->context}, parameters, sources, {.memory.context = output->context}, output};
  const nntc_status status = write_file(&w, trailer);
  if (status != NNTC_OK) nntc_error_context("saving %s", output->path);
  nntc_output_close(output);
  nntc_workspace_release(&w.band.memory);
  nntc_region_release(&w.region);
  return status;
}
