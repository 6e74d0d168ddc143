#include "nntrainer-c/train/calibration/quantize_weights.h"

#include <math.h>
#include <string.h>

#include "nntrainer-c/model/load.h"
#include "nntrainer-c/model/reconfigure.h"
#include "nntrainer-c/model/save.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/train/calibration/layer_inputs.h"
#include "nntrainer-c/train/calibration/quantize_model.h"
#include "nntrainer-c/train/calibration/weight_encoder.h"

enum { MAX_SEGMENT = 2048, MIN_SEGMENT = 64, DEEPEST_PRODUCT = 1 << 16 };

typedef struct {
  nntc_compiled_model *model;
  const nntc_integer_options *options;
  nntc_save_options save;
  nntc_calibrated_weights weights;
  NNTC_LIST(nntc_tensor) formats; /* By weight. */
  nntc_hessians hessians;
  nntc_gemm_runner runner;
  int64_t samples;
} quantizer;

/* In 8 bits, rounding to nearest loses next to nothing. Lookups read an embedding as it is, so nothing can make up for
 * its errors. */
static nntc_status list_weight(void *self, const nntc_parameter *parameter, nntc_file_entry *entry) {
  quantizer *q = self;
  nntc_calibrated_weights *weights = &q->weights;
  const nntc_dtype *dtype = entry->tensor.dtype;
  const bool gains = (int64_t)dtype->block_bytes < dtype->block_elements && (dtype->codec || dtype->quantizer);
  if (!gains || parameter->spec->role == NNTC_ROLE_EMBEDDING) return NNTC_OK;
  const char *name = nntc_region_text(&weights->region, parameter->name, strlen(parameter->name));
  if (!name) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_name_index_add(&weights->by_name, &weights->region, name, weights->list.count));
  NNTC_TRY(NNTC_APPEND(&weights->region, &q->formats, entry->tensor));
  return NNTC_APPEND(&weights->region, &weights->list, (struct nntc_calibrated_weight){name});
}

static nntc_status set_encoder(void *self, const nntc_parameter *parameter, nntc_file_entry *entry) {
  quantizer *q = self;
  size_t at;
  if (!nntc_name_index_find(&q->weights.by_name, parameter->name, &at)) return NNTC_OK;
  const struct nntc_calibrated_weight *weight = &q->weights.list.items[at];
  if (!weight->has_hessian) return NNTC_OK;
  const nntc_weight_encoder encoder = {&q->hessians, &q->hessians.list.items[weight->hessian], &q->runner};
  entry->encoder =
      (nntc_encoder){nntc_encode_calibrated, nntc_region_copy(&q->weights.region, &encoder, sizeof encoder)};
  return entry->encoder.self ? NNTC_OK : NNTC_NO_MEMORY;
}

/* Returns what calibration allocates beside the model's pool, apart from a batch of labels. */
static size_t working_bytes(const quantizer *q, int64_t segment) {
  size_t encoding = 0;
  for (size_t i = 0; i < q->formats.count; i++) {
    encoding = nntc_max_bytes(encoding, nntc_weight_encoder_bytes(&q->formats.items[i], segment));
  }
  const nntc_matrix x = {NULL, segment, 1};
  const nntc_gemm largest = {segment, segment, DEEPEST_PRODUCT, nntc_transposed(x), x};
  return nntc_hessians_working_bytes(segment) + nntc_max_bytes(encoding, nntc_observing_bytes(segment)) +
         nntc_gemm_scratch_bytes(&q->runner.device, &largest);
}

/* A fused block would hide the inputs of its convolutions, so calibration runs without those. */
static nntc_status least_budget_with_separate_convs(nntc_session *session, size_t *bytes) {
  session->compiler.device.separates_convs = true;
  const nntc_status status = nntc_session_least_budget(session, bytes);
  session->compiler.device.separates_convs = false;
  return status;
}

/* Under a budget the Hessians get narrower segments, until they leave the model most of it, and enough. */
static nntc_status share_budget(quantizer *q, int64_t *for_model) {
  const uint64_t budget = (uint64_t)q->model->session.memory.budget;
  int64_t segment = 1;
  for (size_t i = 0; i < q->formats.count; i++) {
    const nntc_tensor *format = &q->formats.items[i];
    segment = nntc_clamp(nntc_tensor_elements(format) / format->shape.dims[0], segment, MAX_SEGMENT);
  }
  size_t least = 0;
  if (budget) NNTC_TRY(least_budget_with_separate_convs(&q->model->session, &least));
  while (budget && segment > MIN_SEGMENT &&
         (working_bytes(q, segment) > budget / 2 || least + working_bytes(q, segment) > budget)) {
    segment = nntc_max(segment * 3 / 4, MIN_SEGMENT);
  }
  q->hessians.max_segment = segment;
  const size_t beside = working_bytes(q, segment);
  *for_model = budget ? (int64_t)budget - (int64_t)beside : 0;
  if (!budget || least + beside <= budget) return NNTC_OK;
  return nntc_locate_error(NNTC_FAIL(NNTC_NO_MEMORY, "it runs the model, and needs %zu bytes (%.2f MiB)",
                                     least + beside, ceil((double)(least + beside) / 0x1p20 * 100) / 100),
                           nntc_settings_of(q->model)->model_section, "memory_budget");
}

static nntc_status load_and_observe(quantizer *q, nntc_previous_configuration *original, nntc_samples *samples) {
  nntc_compiled_model *model = q->model;
  const nntc_paths from = q->save.from;
  if (from.is_conversion && model->session.memory.budget) {
    NNTC_TRY(nntc_state_page_out(&original->state, model->session.memory.swap_dir));
  }
  if (from.count) NNTC_TRY(nntc_load_weights_as_compiled(model, (nntc_paths){from.items, from.count}));
  NNTC_TRY(nntc_session_start(&model->session));
  NNTC_TRY(nntc_samples_draw(samples, model, q->options, 0, &q->weights.region));
  NNTC_TRY(nntc_observe_inputs(samples, !q->options->samples, &q->weights, &q->hessians));
  q->samples = samples->count;
  return NNTC_OK;
}

/* The model runs in the dtypes that it declares, even where the weights to encode come from files that are exact. */
static nntc_status calibrate(quantizer *q) {
  int64_t budget;
  NNTC_TRY(share_budget(q, &budget));
  nntc_previous_configuration original;
  const nntc_change change = {
      .memory_budget = budget ? &budget : NULL, .separates_convs = true, .for_inference = q->save.from.is_conversion};
  NNTC_TRY(nntc_reconfigure_begin(q->model, change, &original));
  nntc_samples samples = {0};
  const nntc_status status = load_and_observe(q, &original, &samples);
  nntc_samples_close(&samples);
  nntc_reconfigure_rollback(q->model, &original);
  return status;
}

/* The report is allocated first, so that nothing can fail once the file is in place. */
static nntc_status quantize(quantizer *q, const char *path, nntc_region *report_region) {
  nntc_compiled_model *model = q->model;
  nntc_save_options dry_run = q->save;
  dry_run.flags |= NNTC_SAVE_DRY_RUN;
  dry_run.encoders = (nntc_encoder_choice){list_weight, q};
  NNTC_TRY(nntc_save_weights(model, path, dry_run));
  if (!q->weights.list.count) return nntc_save_weights(model, path, q->save);
  if (model->store->external.start) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a model in the application's block cannot be calibrated");
  }
  NNTC_TRY_IN(calibrate(q), "calibrating");
  nntc_quantization_report *report = NNTC_NEW(report_region, nntc_quantization_report, 1);
  if (!report) return NNTC_NO_MEMORY;
  report->info.samples = q->samples;
  q->save.encoders = (nntc_encoder_choice){set_encoder, q};
  NNTC_TRY(nntc_device_start(&q->runner.device, model->context));
  const nntc_status status = nntc_save_weights(model, path, q->save);
  nntc_device_stop(&q->runner.device);
  NNTC_TRY(status);
  const nntc_region earlier = model->quantization_region;
  model->quantization_region = *report_region;
  model->saved.quantization = report;
  *report_region = earlier;
  return NNTC_OK;
}

nntc_status nntc_quantize_weights(nntc_compiled_model *model, const nntc_integer_options *options, const char *path) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  const bool is_conversion = options->source_count || (!parameters->has_values && nntc_has_pretrained(parameters));
  nntc_region report_region = {.context = model->context};
  quantizer q = {model,
                 options,
                 {{options->sources, options->source_count, .is_conversion = is_conversion},
                  options->weight_dtype,
                  options->save_flags},
                 .weights.region.context = model->context,
                 .hessians.region.context = model->context,
                 .runner = {nntc_exact_device(&model->session.compiler.device), {.context = model->context}}};
  q.runner.device.threads = NULL;
  const nntc_status status = quantize(&q, path, &report_region);
  nntc_workspace_release(&q.runner.scratch);
  nntc_hessians_release(&q.hessians);
  nntc_region_release(&q.weights.region);
  nntc_region_release(&report_region);
  return status;
}
