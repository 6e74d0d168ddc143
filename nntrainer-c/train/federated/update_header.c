#include "nntrainer-c/train/federated/update_header.h"

#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/frontends/nntrainer/formulas.h"
#include "nntrainer-c/model/loaded_files.h"
#include "nntrainer-c/params/base_checksum.h"

static const char *const kind_names[] = {
    [NNTC_UPDATE_DELTA] = "delta", [NNTC_UPDATE_WEIGHTS] = "weights", [NNTC_UPDATE_RESIDUAL] = "residual"};

/* Every reader of JSON can hold 53 bits. */
static int64_t shorten(uint64_t hash) { return (int64_t)(hash >> 11); }

int64_t nntc_trained_layout_checksum(const nntc_compiled_model *model) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  const nntc_formula_record formulas =
      nntc_formula_record_of(model->description.ini, nntc_settings_of(model)->formulas.nntrainer);
  uint64_t hash = nntc_random_bits((uint64_t)nntc_module_checksum(model), nntc_hash_name(formulas.text));
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_is_in_update(parameter)) continue;
    uint32_t scale_bits;
    memcpy(&scale_bits, &parameter->spec->lora_scale, sizeof scale_bits);
    hash = nntc_random_bits(hash + scale_bits, nntc_hash_name(parameter->name));
    hash = nntc_random_bits(hash, nntc_hash_name(nntc_shape_format(&parameter->tensor.shape).text));
  }
  return shorten(hash);
}

nntc_status nntc_frozen_base_checksum(const nntc_compiled_model *model, int64_t *checksum) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  uint64_t hash = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    if (!parameter->frozen || parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE || parameter->spec->is_range) continue;
    nntc_weight_checksum origin;
    NNTC_TRY_IN(nntc_origin_of(parameter, &origin), "'%s'", parameter->name);
    parameter->origin = origin; /* It stays known until the weight changes, so the next call reads no values. */
    hash = nntc_random_bits(hash, origin.values);
  }
  *checksum = shorten(hash);
  return NNTC_OK;
}

int64_t nntc_schema_checksum(const char *text) { return text ? shorten(nntc_random_bits(0, nntc_hash_name(text))) : 0; }

nntc_status nntc_update_header_format(const nntc_update_header *header, nntc_region *region, const char **text) {
  const nntc_update_checksums *sums = &header->checksums;
  json_t *object =
      json_pack("{s:s, s:I, s:I, s:I, s:I, s:I, s:I}", "kind", kind_names[header->kind], "samples",
                (json_int_t)header->samples, "steps", (json_int_t)header->steps, "model", (json_int_t)sums->model,
                "base", (json_int_t)sums->base, "data", (json_int_t)sums->schema, "start", (json_int_t)sums->start);
  return nntc_json_to_text(object, region, text);
}

static bool is_count(int64_t number, int64_t least) { return number >= least && number <= NNTC_LARGEST_UPDATE_COUNT; }

static bool read_integer(const json_t *object, const char *key, int64_t *number) {
  const json_t *value = json_object_get(object, key);
  *number = json_integer_value(value);
  return json_is_integer(value);
}

/* json_unpack allocates, and would report a lack of memory as a malformed header. */
static nntc_status unpack(const json_t *object, nntc_update_kind kind, nntc_update_header *header) {
  const char *name = json_string_value(json_object_get(object, "kind"));
  nntc_update_checksums *sums = &header->checksums;
  header->kind = kind;
  if (!name || !read_integer(object, "samples", &header->samples) || !read_integer(object, "steps", &header->steps) ||
      !read_integer(object, "model", &sums->model) || !read_integer(object, "base", &sums->base) ||
      !read_integer(object, "data", &sums->schema) || !read_integer(object, "start", &sums->start)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its " NNTC_UPDATE_KEY " is malformed");
  }
  if (strcmp(name, kind_names[kind]) != 0) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its kind is '%.20s', not '%s'", name, kind_names[kind]);
  }
  if (!is_count(header->samples, kind == NNTC_UPDATE_DELTA) || !is_count(header->steps, 0)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its count of samples or steps is out of range");
  }
  return NNTC_OK;
}

nntc_status nntc_update_header_read(const nntc_weight_file *file, nntc_update_kind kind, nntc_update_header *header) {
  const char *text = nntc_safetensors_metadata(file, NNTC_UPDATE_KEY);
  if (!text || !file->info.checksum) return NNTC_FAIL(NNTC_BAD_DATA, "it is a weight file, not an update");
  json_t *object;
  if (nntc_json_parse(text, strlen(text), &object) == NNTC_NO_MEMORY) return NNTC_NO_MEMORY;
  const nntc_status status = unpack(object, kind, header);
  json_decref(object);
  return status;
}
