#include "nntrainer-c/train/features.h"

#include <assert.h>
#include <string.h>

#include "nntrainer-c/passes/split_backbone.h"
#include "nntrainer-c/runtime/budget.h"

/* There is one program for the backbone, and the head's for each other phase, with a full batch and one or two last
 * ones. */
enum { MAX_PROGRAMS = 8 };

struct nntc_features {
  nntc_region region; /* Holds this itself. */
  nntc_compiled_model *model;
  nntc_backbone_split split;
  size_t feature_bytes, label_bytes;    /* The sizes of one sample. */
  nntc_tensor *input_rows, *label_rows; /* By port: one sample. */
  nntc_program *programs[MAX_PROGRAMS];
  size_t program_count;
  size_t max_bytes; /* The limit of the arena, if that may grow. */
  bool has_no_room;
};

static nntc_status make_rows(nntc_features *f) {
  const nntc_ports *ports = f->split.whole.ports, labels = ports[NNTC_PORT_LABEL];
  const nntc_ports features = f->split.head.ports[NNTC_PORT_INPUT];
  for (size_t i = 0; i < features.count; i++) {
    f->feature_bytes += nntc_dtype_bytes(features.items[i].dtype, features.items[i].info.elements);
  }
  f->input_rows = NNTC_NEW(&f->region, nntc_tensor, ports[NNTC_PORT_INPUT].count);
  f->label_rows = NNTC_NEW(&f->region, nntc_tensor, labels.count);
  if (!f->input_rows || !f->label_rows) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < labels.count; i++) {
    nntc_tensor *row = &f->label_rows[i];
    *row = nntc_port_tensor(&labels.items[i], 1);
    row->data = nntc_region_allocate(&f->region, 1, nntc_tensor_bytes(row));
    if (!row->data) return NNTC_NO_MEMORY;
    f->label_bytes += nntc_tensor_bytes(row);
  }
  return NNTC_OK;
}

/* The head runs in floats, so all that is in integers must be in the backbone. */
static nntc_status split_model(nntc_features *f, int64_t length, bool *is_split) {
  const nntc_compiler *compiler = &f->model->session.compiler;
  const bool has_integers = compiler->integer.type != NNTC_FLOAT_CODES;
  if (has_integers && !compiler->integer.frozen_only) return NNTC_OK;
  nntc_module module;
  NNTC_TRY(nntc_module_at_length(&compiler->module, length, &f->region, &module));
  NNTC_TRY(nntc_split_backbone(&module, nntc_parameters_of(f->model), !has_integers, &f->region, &f->split, is_split));
  return *is_split ? make_rows(f) : NNTC_OK;
}

nntc_status nntc_features_create(nntc_compiled_model *model, int64_t length, size_t room, nntc_features **features) {
  nntc_region region = {.context = model->context};
  nntc_features *f = NNTC_NEW(&region, nntc_features, 1);
  *features = NULL;
  if (!f) return NNTC_NO_MEMORY;
  f->region = region;
  f->model = model;
  f->max_bytes = room == SIZE_MAX ? room : model->session.plan.arena_bytes + room;

  bool is_split = false;
  const nntc_status status = split_model(f, length, &is_split);
  if (status == NNTC_OK && is_split) {
    *features = f;
  } else {
    nntc_features_destroy(f);
  }
  return status;
}

void nntc_features_drop_programs(nntc_features *features) {
  if (!features) return;
  while (features->program_count) nntc_program_destroy(features->programs[--features->program_count]);
  features->has_no_room = false;
  features->max_bytes = 0;
}

void nntc_features_destroy(nntc_features *features) {
  nntc_features_drop_programs(features);
  if (features) nntc_region_release(&features->region);
}

size_t nntc_features_sample_bytes(const nntc_features *features) {
  return features->feature_bytes + features->label_bytes;
}

static nntc_status compile(nntc_features *f, nntc_phase phase, int64_t batch, nntc_program **program) {
  nntc_session *session = &f->model->session;
  const bool is_head = phase != NNTC_PHASE_PREDICT;
  nntc_compiler part = session->compiler;
  part.module = is_head ? f->split.head : f->split.backbone;
  if (is_head) part.integer = (nntc_integer_setup){0};
  NNTC_TRY(nntc_session_fit_part(session, &part, phase, batch, f->max_bytes, program));
  f->has_no_room = !*program;
  if (f->has_no_room) return NNTC_OK;

  (*program)->takes_features = is_head;
  (*program)->gives_features = !is_head;
  if (f->program_count == MAX_PROGRAMS) nntc_features_drop_programs(f);
  f->programs[f->program_count++] = *program;
  return NNTC_OK;
}

nntc_status nntc_features_prepare(nntc_features *features, nntc_phase phase, int64_t batch, nntc_program **program) {
  *program = NULL;
  if (features->has_no_room) return NNTC_OK;
  for (size_t i = 0; i < features->program_count; i++) {
    if (features->programs[i]->phase == phase && features->programs[i]->sizes.batch == batch) {
      *program = features->programs[i];
    }
  }
  if (!*program) NNTC_TRY(compile(features, phase, batch, program));
  return *program ? nntc_session_bind(&features->model->session, *program) : NNTC_OK;
}

/* Returns one sample of a value that has the batch as its first axis. */
static nntc_tensor row_of(const nntc_program *program, nntc_value value, int64_t row) {
  nntc_tensor tensor = *nntc_tensor_of(&program->graph, value);
  tensor.shape.dims[0] = 1;
  tensor.data = (char *)tensor.data + (size_t)row * nntc_tensor_bytes(&tensor);
  return tensor;
}

/* Writes a tensor at an offset, which it advances. */
static nntc_status write_row(const nntc_spill_buffer *cache, size_t *at, nntc_tensor row) {
  NNTC_TRY(nntc_spill_write(cache, *at, row.data, nntc_tensor_bytes(&row)));
  *at += nntc_tensor_bytes(&row);
  return NNTC_OK;
}

/* A last batch is filled up with its last sample, so that one program makes all of the features. */
nntc_status nntc_features_compute(nntc_features *features, const nntc_dataset *dataset, int64_t first,
                                  const nntc_spill_buffer *cache) {
  const size_t sample_bytes = nntc_features_sample_bytes(features);
  assert(first >= 0 && first < dataset->samples);
  const int64_t batch = dataset->source.batch_size, count = nntc_min(batch, dataset->samples - first);
  nntc_program *program;
  NNTC_TRY(nntc_features_prepare(features, NNTC_PHASE_PREDICT, batch, &program));
  if (!program) return NNTC_FAIL(NNTC_NO_MEMORY, "the backbone alone does not fit the arena");
  for (int64_t row = 0; row < batch; row++) {
    for (size_t i = 0; i < program->input_count; i++) {
      const nntc_tensor values = features->input_rows[i] = row_of(program, program->inputs[i], row);
      if (row < count) continue;
      memcpy(values.data, row_of(program, program->inputs[i], row - 1).data, nntc_tensor_bytes(&values));
    }
    if (row >= count) continue;
    NNTC_TRY(nntc_dataset_read(dataset, first + row, 0, features->input_rows, features->label_rows));
    size_t at = (size_t)(first + row) * sample_bytes + features->feature_bytes;
    for (size_t i = 0; i < dataset->source.label_ports.count; i++) {
      NNTC_TRY(write_row(cache, &at, features->label_rows[i]));
    }
  }
  NNTC_TRY(nntc_session_run(&features->model->session, program));
  const nntc_value_list *results = &program->graph.results;
  for (int64_t row = 0; row < count; row++) {
    for (size_t i = NNTC_RESULT_OUTPUTS, at = (size_t)(first + row) * sample_bytes; i < results->count; i++) {
      NNTC_TRY(write_row(cache, &at, row_of(program, results->items[i], row)));
    }
  }
  return NNTC_OK;
}

static nntc_value port_value(const nntc_program *program, size_t port) {
  return port < program->input_count ? program->inputs[port] : program->labels[port - program->input_count];
}

nntc_status nntc_features_read(const nntc_spill_buffer *cache, int64_t sample, const nntc_program *program,
                               int64_t row) {
  const size_t ports = program->input_count + program->label_count;
  size_t at = 0;
  for (size_t i = 0; i < ports; i++) {
    const nntc_tensor values = row_of(program, port_value(program, i), row);
    at += (size_t)sample * nntc_tensor_bytes(&values);
  }
  for (size_t i = 0; i < ports; i++) {
    const nntc_tensor values = row_of(program, port_value(program, i), row);
    NNTC_TRY(nntc_spill_read(cache, at, values.data, nntc_tensor_bytes(&values)));
    at += nntc_tensor_bytes(&values);
  }
  return NNTC_OK;
}
