/* Files declare the shapes of their inputs only in part, and those of their outputs often wrongly. So the network is
 * traced by itself, at two batch sizes, before it joins the others. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "graph/batch_axis.h"
#include "nntrainer-c/frontends/ini/imported.h"

/* These stand in for a size or a length that nothing has given yet. The first that the network takes is used. */
static const int64_t size_guesses[] = {224, 256, 128, 64, 32, 28, 16, 8, 1, 384, 512, 1024};
static const int64_t length_guesses[] = {128, 64, 32, 16, 8, 4, 256, 512, 1024, 3000, 16000, 2};
_Static_assert(sizeof size_guesses == sizeof length_guesses, "they are tried in pairs");

enum { TRIAL_BATCH = 7 }; /* Few other sizes of a network are multiples of it. */

static nntc_shape without_axis(const nntc_shape *shape, int dropped) {
  nntc_shape result = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    if (axis != dropped) result.dims[result.rank++] = shape->dims[axis];
  }
  return result;
}

/* Either every input has a free size on that axis, or all have the same one. Gives the name of an input that breaks
 * this. Where the batch is on axis 1, a free axis 0 is the length. */
static const char *set_batch_axis(nntc_imported *imported, int axis) {
  const nntc_backbone *backbone = nntc_backbone_of(imported);
  const char *unbatched = backbone->inputs.count ? NULL : backbone->outputs.items[0].name;
  for (size_t i = 0; i < backbone->inputs.count; i++) {
    nntc_shape shape = backbone->inputs.items[i].shape;
    const int64_t size = nntc_max(shape.dims[axis], 0);
    if (shape.rank <= axis || (i && size != imported->fixed_batch)) unbatched = backbone->inputs.items[i].name;
    if (axis && shape.dims[0] < 0) shape.dims[0] = NNTC_FREE_LENGTH;
    imported->inputs[i] = (nntc_imported_input){axis, without_axis(&shape, axis)};
    imported->fixed_batch = size;
  }
  return unbatched;
}

static nntc_status apply_input_shape(nntc_imported *imported) {
  const nntc_backbone *backbone = nntc_backbone_of(imported);
  if (!imported->input_shape.count) return NNTC_OK;
  if (imported->input_shape.count != backbone->inputs.count) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "give one shape for each of the file's %zu inputs", backbone->inputs.count);
  }
  for (size_t i = 0; i < backbone->inputs.count; i++) {
    const nntc_shape stated = nntc_shape_without_first(&imported->input_shape.items[i]);
    nntc_shape *sample = &imported->inputs[i].sample, fitted;
    if (!nntc_fit_sample(&stated, sample, &fitted)) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "it says %s, but the file's input '%s' takes samples of %s",
                       nntc_format_pattern(&stated).text, backbone->inputs.items[i].name,
                       nntc_format_pattern(sample).text);
    }
    *sample = fitted;
  }
  return NNTC_OK;
}

/* What one trace of the network by itself shows of an output. */
typedef struct {
  nntc_shape shape;
  nntc_imported_output facts;
} traced_output;

typedef struct {
  int64_t batch, length, size;
} trial;

typedef struct {
  nntc_imported *imported;
  nntc_region work;
  int64_t length;       /* As stated or given; else 0. */
  nntc_shape *samples;  /* By input, with all that is stated or given. */
  bool has_free_length; /* Some sample has the length. */
  bool needs_guess;
  traced_output *first, *second;
  trial sizes;           /* Those of the first trace. */
  const char *unbatched; /* The name of a port that has no batch axis, or null. */
  const char *mixer;     /* A layer whose result for a sample depends on the other samples, or null. */
  bool has_followed_samples;
} sizer;

static void take_given_sizes(sizer *s, int64_t max_length) {
  const nntc_imported *imported = s->imported;
  bool has_free_size = false;
  s->length = 0;
  s->has_free_length = false;
  for (size_t i = 0; i < nntc_backbone_of(imported)->inputs.count; i++) {
    nntc_imported_input *input = &imported->inputs[i];
    const nntc_shape *given = &imported->file->given_samples[i];
    nntc_shape fitted;
    const bool is_given = given->rank && nntc_fit_sample(given, &input->sample, &fitted);
    s->samples[i] = input->sample;
    for (int axis = 0; axis < input->sample.rank; axis++) {
      const bool is_length = input->sample.dims[axis] == NNTC_FREE_LENGTH;
      if (input->sample.dims[axis] >= 0) continue;
      if (!is_length || !max_length) input->free_axes |= NNTC_AXIS(axis);
      if (is_length && is_given) s->length = nntc_max(s->length, fitted.dims[axis]);
      if (!is_length && is_given) s->samples[i].dims[axis] = fitted.dims[axis] > 0 ? fitted.dims[axis] : NNTC_FREE_SIZE;
      s->has_free_length |= is_length;
      has_free_size |= !is_length && s->samples[i].dims[axis] < 0;
    }
  }
  if (max_length) s->length = max_length;
  s->needs_guess = has_free_size || (s->has_free_length && !s->length);
}

static int64_t size_in_trial(int64_t size, trial sizes) {
  if (size == NNTC_FREE_LENGTH) return sizes.length;
  return size < 0 ? sizes.size : size;
}

static nntc_shape whole_shape(const sizer *s, size_t index, trial sizes) {
  const nntc_imported_input *input = &s->imported->inputs[index];
  nntc_shape shape = nntc_backbone_of(s->imported)->inputs.items[index].shape;
  for (int axis = 0, from = 0; axis < shape.rank; axis++) {
    int64_t *size = &shape.dims[axis];
    if (axis != input->batch_axis) {
      *size = size_in_trial(s->samples[index].dims[from++], sizes);
    } else if (*size < 0 || !s->imported->is_unbatched) {
      *size = sizes.batch;
    }
  }
  return shape;
}

static int activation_behind(nntc_graph *g, nntc_value y) {
  if (nntc_logits_behind(g, y, NNTC_SOFTMAX).value != y) return NNTC_SOFTMAX;
  return nntc_logits_behind(g, y, NNTC_SIGMOID).value != y ? NNTC_SIGMOID : NNTC_IDENTITY;
}

/* The batch comes first, so that it can be followed through the graph. */
static nntc_value add_input(const sizer *s, nntc_graph *g, size_t index, trial sizes) {
  nntc_imported_input *input = &s->imported->inputs[index];
  nntc_shape shape = input->whole = whole_shape(s, index, sizes);
  if (input->batch_axis) {
    shape.dims[0] = input->whole.dims[1];
    shape.dims[1] = input->whole.dims[0];
  }
  const nntc_value x = nntc_graph_add_batch(g, shape, nntc_backbone_of(s->imported)->inputs.items[index].dtype);
  return nntc_move_axis(g, x, 0, input->batch_axis);
}

/* A constant whose first size is a multiple of the batch size may seem to hold samples, so only ops on the inputs
 * count. One trace of several samples decides. */
static void find_mixer(sizer *s, nntc_graph *g) {
  nntc_batch_map batch;
  if (s->has_followed_samples || g->is_unbatched) return;
  bool *varies = NNTC_PER_VALUE(g, bool);
  if (!varies || !nntc_map_batch(g, &batch) || batch.samples == 1) return;
  s->has_followed_samples = true;
  for (size_t i = 0; i < g->ops.count && !s->mixer; i++) {
    const nntc_op *op = &g->ops.items[i];
    bool reads_inputs = false;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      reads_inputs |= op->in[in] && (varies[op->in[in]] || g->values.items[op->in[in]].kind == NNTC_VALUE_BATCH);
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) varies[op->out[out]] = reads_inputs;
    if (reads_inputs && batch.mixes[i]) s->mixer = op->layer;
  }
}

static nntc_status trace_in(sizer *s, trial sizes, nntc_region *region, traced_output *traced) {
  const nntc_backbone *backbone = nntc_backbone_of(s->imported);
  nntc_graph g;
  NNTC_TRY(nntc_graph_init(&g, region, region));
  nntc_value *inputs = NNTC_NEW(region, nntc_value, backbone->inputs.count);
  nntc_value *outputs = NNTC_NEW(region, nntc_value, backbone->outputs.count);
  nntc_value *layer_outputs = NNTC_NEW(region, nntc_value, backbone->layers.count);
  if (!inputs || !outputs || !layer_outputs) return NNTC_NO_MEMORY;
  g.layer = s->imported->file->pretrained.name;
  g.is_unbatched = s->imported->is_unbatched;
  for (size_t i = 0; i < backbone->inputs.count; i++) inputs[i] = add_input(s, &g, i, sizes);
  nntc_parameters table = {.region = region, .is_provisional = true};
  nntc_builder b = {.graph = &g,
                    .parameters = &(nntc_parameter_scope){.table = &table},
                    .name = g.layer,
                    .inputs = inputs,
                    .input_count = backbone->inputs.count,
                    .batch = sizes.batch,
                    .full_batch = sizes.batch,
                    .owner = g.layer};
  if (g.status == NNTC_OK) backbone->forward(backbone, &b, outputs, layer_outputs);
  find_mixer(s, &g);
  for (size_t i = 0; i < backbone->outputs.count && g.status == NNTC_OK; i++) {
    const bool is_float = nntc_tensor_of(&g, outputs[i])->dtype == &nntc_dtype_fp32;
    traced[i].shape = nntc_shape_of(&g, outputs[i]);
    traced[i].facts = (nntc_imported_output){.is_float = is_float, .activation = activation_behind(&g, outputs[i])};
  }
  if (g.status != NNTC_OK && g.layer && g.layer != b.name) nntc_error_context("layer '%s'", g.layer);
  return g.status;
}

static nntc_status trace(sizer *s, trial sizes, traced_output *traced) {
  nntc_region region = {.context = s->work.context};
  const nntc_status status = trace_in(s, sizes, &region, traced);
  nntc_region_release(&region);
  return status;
}

static trial guess(const sizer *s, int64_t batch, size_t attempt) {
  return (trial){batch, s->length ? s->length : length_guesses[attempt], size_guesses[attempt]};
}

/* Traces the first sizes that work. */
static nntc_status find_sizes(sizer *s, int64_t batch) {
  for (size_t attempt = 0; s->needs_guess && attempt < NNTC_COUNT(size_guesses); attempt++) {
    s->sizes = guess(s, batch, attempt);
    const nntc_status status = trace(s, s->sizes, s->first);
    if (status != NNTC_BAD_MODEL) return status;
  }
  s->sizes = guess(s, batch, 0);
  const nntc_status status = trace(s, s->sizes, s->first);
  if (status == NNTC_BAD_MODEL && s->needs_guess) {
    nntc_error_append("the file leaves sizes free, so state them with input_shape or max_length");
  }
  return status;
}

/* Returns the one axis that went from one batch size to the other, or -1. */
static int axis_that_follows(const nntc_shape *first, const nntc_shape *second, const int64_t batches[2]) {
  for (int axis = 0; axis < first->rank; axis++) {
    nntc_shape expected = *first;
    expected.dims[axis] = batches[1];
    if (first->dims[axis] == batches[0] && nntc_shape_equal(&expected, second)) return axis;
  }
  return -1;
}

static int axis_of_size(const nntc_shape *shape, int64_t size) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] == size) return axis;
  }
  return -1;
}

/* Gives the name of an output that has no batch axis, or null. */
static const char *find_output_axes(const sizer *s, const int64_t batches[2], bool has_second) {
  const nntc_backbone *backbone = nntc_backbone_of(s->imported);
  const char *unbatched = NULL;
  for (size_t i = 0; i < backbone->outputs.count; i++) {
    const nntc_shape *shape = &s->first[i].shape;
    const int axis =
        has_second ? axis_that_follows(shape, &s->second[i].shape, batches) : axis_of_size(shape, batches[0]);
    s->imported->outputs[i] = s->first[i].facts;
    s->imported->outputs[i].batch_axis = (int)nntc_max(axis, 0);
    if (axis < 0) unbatched = backbone->outputs.items[i].name;
  }
  return unbatched;
}

/* Decides whether the batch size can vary, and where the outputs have it. */
static nntc_status follow_batch(sizer *s, int64_t wanted) {
  nntc_imported *imported = s->imported;
  const int64_t batches[] = {s->sizes.batch, wanted == s->sizes.batch ? wanted + 1 : wanted};
  const nntc_status status = trace(s, (trial){batches[1], s->sizes.length, s->sizes.size}, s->second);
  if (status != NNTC_OK && status != NNTC_BAD_MODEL) return status;
  if (status == NNTC_OK) s->unbatched = find_output_axes(s, batches, true);
  if (status == NNTC_OK && !s->unbatched) imported->fixed_batch = 0;
  if (!imported->fixed_batch) return status;
  s->unbatched = find_output_axes(s, batches, false);
  return NNTC_OK;
}

static nntc_status try_batch_axis(sizer *s, int axis, const nntc_section *section, const nntc_settings *settings) {
  nntc_imported *imported = s->imported;
  s->mixer = NULL;
  s->has_followed_samples = false;
  s->unbatched = set_batch_axis(imported, axis);
  NNTC_TRY(nntc_locate_error(apply_input_shape(imported), section, "input_shape"));
  take_given_sizes(s, settings->model.max_length);
  if (s->unbatched) return NNTC_OK;
  const nntc_status status = find_sizes(s, imported->fixed_batch ? imported->fixed_batch : TRIAL_BATCH);
  /* The layers that feed it will bring the sizes that no guess has found. */
  if (status == NNTC_BAD_MODEL && s->needs_guess && imported->is_fed) return NNTC_OK;
  NNTC_TRY(nntc_locate_error(status, section, NULL));
  return nntc_locate_error(follow_batch(s, settings->model.batch_size), section, NULL);
}

/* PyTorch's recurrent and attention layers take the batch on axis 1 unless they are told otherwise. */
static nntc_status find_batch_axis(sizer *s, const nntc_section *section, const nntc_settings *settings) {
  const nntc_backbone *backbone = nntc_backbone_of(s->imported);
  const int axes = backbone->inputs.count && backbone->inputs.items[0].shape.rank > 1 ? 2 : 1;
  nntc_status status = NNTC_OK;
  for (int axis = 0; axis < axes; axis++) {
    status = try_batch_axis(s, axis, section, settings);
    if (status == NNTC_OK ? !s->unbatched && !s->mixer : status != NNTC_BAD_MODEL) return status;
  }
  return axes == 1 ? status : try_batch_axis(s, 0, section, settings);
}

/* A file may call a size free that only works at one value, or at multiples of a stride. */
static nntc_status find_if_length_varies(sizer *s, trial sizes, bool *varies) {
  const int64_t longest = sizes.length;
  *varies = longest < 2;
  for (int64_t step = 1; !*varies && step < longest; step *= 2) {
    sizes.length = longest - step;
    const nntc_status status = trace(s, sizes, s->second);
    if (status != NNTC_OK && status != NNTC_BAD_MODEL) return status;
    *varies = status == NNTC_OK;
  }
  return NNTC_OK;
}

static nntc_status keep_sizes(sizer *s, nntc_settings *settings) {
  const trial sizes = s->sizes;
  bool keeps_length = settings->model.max_length != 0;
  if (s->has_free_length && !keeps_length) NNTC_TRY(find_if_length_varies(s, sizes, &keeps_length));
  if (s->has_free_length && keeps_length) settings->model.max_length = sizes.length;
  for (size_t i = 0; i < nntc_backbone_of(s->imported)->inputs.count; i++) {
    nntc_shape *sample = &s->imported->inputs[i].sample;
    for (int axis = 0; axis < sample->rank; axis++) {
      if (keeps_length && sample->dims[axis] == NNTC_FREE_LENGTH) continue;
      sample->dims[axis] = size_in_trial(s->samples[i].dims[axis], sizes);
    }
  }
  return NNTC_OK;
}

/* Such a network only runs on whole tensors, so it must be all of the model. */
static nntc_status size_unbatched(sizer *s, nntc_settings *settings) {
  nntc_imported *imported = s->imported;
  bool is_alone = settings->model.loss == NNTC_LOSS_NONE;
  for (size_t i = 0; i < settings->document->sections.count; i++) {
    const nntc_section *section = &settings->document->sections.items[i];
    is_alone &= nntc_section_is_reserved(section) || nntc_same_name(section->name, imported->file->pretrained.name);
  }
  if (!is_alone) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "'%s' has no batch axis, which a loss and other layers need; export the file with a free batch "
                     "size, or choose values that have one with the key 'output'",
                     s->unbatched);
  }
  imported->is_unbatched = true;
  settings->model.batch_size = 1;
  settings->model.max_length = 0;
  NNTC_TRY(find_sizes(s, 1));
  (void)find_output_axes(s, (int64_t[]){1, 1}, false);
  return NNTC_OK;
}

static nntc_status size_network(sizer *s, const nntc_section *section, nntc_settings *settings,
                                const nntc_context *log) {
  nntc_imported *imported = s->imported;
  const nntc_backbone *backbone = nntc_backbone_of(imported);
  s->samples = NNTC_NEW(&s->work, nntc_shape, backbone->inputs.count);
  s->first = NNTC_NEW(&s->work, traced_output, backbone->outputs.count);
  s->second = NNTC_NEW(&s->work, traced_output, backbone->outputs.count);
  if (!s->samples || !s->first || !s->second) return NNTC_NO_MEMORY;
  NNTC_TRY(find_batch_axis(s, section, settings));
  if (s->unbatched) return nntc_locate_error(size_unbatched(s, settings), section, NULL);
  if (imported->fixed_batch && !nntc_section_find(settings->model_section, "batch_size")) {
    settings->model.batch_size = imported->fixed_batch;
  }
  if (s->mixer && !imported->fixed_batch) {
    nntc_warn(log, "[%s] layer '%s' mixes the samples of a batch, so results depend on batch_size", section->name,
              s->mixer);
  }
  return imported->is_fed ? NNTC_OK : keep_sizes(s, settings);
}

nntc_status nntc_size_imported(nntc_imported *imported, const nntc_section *section, nntc_settings *settings,
                               const nntc_context *context) {
  const nntc_context silent = nntc_context_without_log(context);
  sizer s = {imported, {.context = &silent}};
  const nntc_status status = size_network(&s, section, settings, context);
  nntc_region_release(&s.work);
  return status;
}
