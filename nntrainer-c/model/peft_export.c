#include "nntrainer-c/model/peft_export.h"

#include <string.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "base/text.h"
#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/formats/output.h"
#include "nntrainer-c/model/destinations.h"
#include "nntrainer-c/params/peft.h"

/* PEFT sorts its keys, so a configuration that starts in this way is an earlier export. */
#define CONFIG_SIGNATURE "{\n  \"peft_type\": \"LORA\",\n  \"target_modules\""

static bool is_adapter(const nntc_parameter *parameter) { return parameter->spec->role == NNTC_ROLE_ADAPTER; }

/* Gives the first matrix that has adapters. All others must have its rank and scale. */
static nntc_status check_exportable(const nntc_parameters *table, const nntc_parameter **first) {
  *first = NULL;
  for (const nntc_parameter *p = table->list.items; p < table->list.items + table->list.count; p++) {
    if (!nntc_has_adapters(p)) continue;
    if (!*first) *first = p;
    if (p->spec->lora_rank == (*first)->spec->lora_rank && p->spec->lora_scale == (*first)->spec->lora_scale) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' and '%s' differ in lora_rank or lora_alpha", (*first)->name, p->name);
  }
  if (!*first) return NNTC_FAIL(NNTC_BAD_CALL, "the model has no adapters; set lora_targets");
  for (const nntc_parameter *p = table->list.items; p < table->list.items + table->list.count; p++) {
    if (is_adapter(p) && p->provenance == NNTC_INITIALIZED && !p->was_trained) {
      return NNTC_FAIL(NNTC_BAD_CALL, "'%s' has been neither trained nor loaded", p->name);
    }
    if (is_adapter(p) || p->spec->role == NNTC_ROLE_OPTIMIZER_STATE || p->frozen) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' is not frozen, but the folder would hold only the adapters", p->name);
  }
  return NNTC_OK;
}

/* Takes over the value, which may be null after a failure. */
static nntc_status to_text(json_t *value, size_t flags, nntc_region *work, char **text) {
  const nntc_locale_guard locale = nntc_enter_c_locale();
  const size_t bytes = value ? json_dumpb(value, NULL, 0, flags) : 0;
  *text = bytes ? NNTC_NEW(work, char, bytes + sizeof(uint64_t)) : NULL;
  const bool is_written = *text && json_dumpb(value, *text, bytes, flags) == bytes;
  nntc_leave_c_locale(locale);
  json_decref(value);
  return is_written ? NNTC_OK : NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
}

static json_t *describe_config(const nntc_parameters *table, const nntc_parameter_spec *matrix) {
  json_t *targets = json_array();
  for (const nntc_parameter *p = table->list.items; p < table->list.items + table->list.count; p++) {
    if (!is_adapter(p) || !nntc_ends_with(p->name, NNTC_LORA_UP)) continue;
    if (json_array_append_new(targets, json_stringn(p->name, strlen(p->name) - strlen("." NNTC_LORA_UP))) == 0)
      continue;
    json_decref(targets);
    return NULL;
  }
  return json_pack("{s:s, s:o, s:I, s:f}", "peft_type", "LORA", "target_modules", targets, "r",
                   (json_int_t)matrix->lora_rank, "lora_alpha", (double)matrix->lora_scale * (double)matrix->lora_rank);
}

static json_t *describe_tensors(const nntc_parameters *table, nntc_region *work) {
  json_t *header = json_pack("{s:{s:s}}", NNTC_METADATA_KEY, "format", "pt");
  json_int_t offset = 0;
  for (const nntc_parameter *p = table->list.items; p < table->list.items + table->list.count; p++) {
    if (!is_adapter(p)) continue;
    const json_int_t end = offset + (json_int_t)nntc_tensor_bytes(&p->tensor);
    json_t *entry = json_pack("{s:s, s:[II], s:[II]}", "dtype", "F32", "shape", (json_int_t)p->tensor.shape.dims[0],
                              (json_int_t)p->tensor.shape.dims[1], "data_offsets", offset, end);
    offset = end;
    if (json_object_set_new(header, nntc_region_join(work, NNTC_PEFT_PREFIX, "", p->name), entry) == 0) continue;
    json_decref(header);
    return NULL;
  }
  return header;
}

/* The file has none of our metadata, so that it is read back as PEFT's own are. */
static nntc_status write_tensors(nntc_output *output, const nntc_parameters *table, nntc_region *work) {
  char *header;
  NNTC_TRY(to_text(describe_tensors(table, work), JSON_COMPACT, work, &header));
  uint64_t length = strlen(header);
  while (length % sizeof length) header[length++] = ' ';
  NNTC_TRY(nntc_output_open(output));
  NNTC_TRY(nntc_atomic_file_append(&output->file, &length, sizeof length));
  NNTC_TRY(nntc_atomic_file_append(&output->file, header, (size_t)length));
  for (const nntc_parameter *p = table->list.items; p < table->list.items + table->list.count; p++) {
    if (!is_adapter(p)) continue;
    NNTC_TRY(nntc_atomic_file_append(&output->file, p->tensor.data, nntc_tensor_bytes(&p->tensor)));
    nntc_parameter_release_pages(p);
  }
  return NNTC_OK;
}

/* Neither file is replaced until both are written. */
static nntc_status write_files(const nntc_parameters *table, const char *text, nntc_output *config,
                               nntc_output *weights, nntc_region *work) {
  NNTC_TRY_IN(nntc_output_open(config), NNTC_PEFT_CONFIG);
  NNTC_TRY_IN(nntc_atomic_file_append(&config->file, text, strlen(text)), NNTC_PEFT_CONFIG);
  NNTC_TRY_IN(write_tensors(weights, table, work), NNTC_PEFT_WEIGHTS);
  NNTC_TRY_IN(nntc_output_commit(weights), NNTC_PEFT_WEIGHTS);
  NNTC_TRY_IN(nntc_output_commit(config), NNTC_PEFT_CONFIG);
  return NNTC_OK;
}

nntc_status nntc_export_peft(nntc_compiled_model *model, const char *folder, nntc_export_options options,
                             nntc_region *work) {
  enum { FLOAT_DIGITS = 7 };
  const nntc_parameters *table = &model->store->state.parameters;
  const nntc_parameter *first;
  char *text;
  NNTC_TRY(check_exportable(table, &first));
  NNTC_TRY(
      to_text(describe_config(table, first->spec), JSON_INDENT(2) | JSON_REAL_PRECISION(FLOAT_DIGITS), work, &text));
  const char *config_path = nntc_region_join(work, folder, "/", NNTC_PEFT_CONFIG);
  const char *weights_path = nntc_region_join(work, folder, "/", NNTC_PEFT_WEIGHTS);
  if (!config_path || !weights_path) return NNTC_NO_MEMORY;
  NNTC_TRY_IN(nntc_check_destination(model, weights_path, NULL), NNTC_PEFT_WEIGHTS);
  if (mkdir(folder, S_IRWXU | S_IRWXG | S_IRWXO) != 0 && errno != EEXIST) return NNTC_FAIL_SYSTEM("cannot create it");

  nntc_output config = {model->context, config_path, NNTC_OUTPUT_REPORT, .signature = CONFIG_SIGNATURE};
  nntc_output weights = {model->context, weights_path, NNTC_OUTPUT_SAFETENSORS};
  const nntc_status status = write_files(table, text, &config, &weights, work);
  nntc_output_close(&weights);
  nntc_output_close(&config);
  return status;
}
