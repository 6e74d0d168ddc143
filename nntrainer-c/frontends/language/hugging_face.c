#include "nntrainer-c/frontends/language/hugging_face.h"

#include <string.h>

#include "base/paths.h"
#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/formats/shards.h"
#include "nntrainer-c/formats/text_file.h"
#include "nntrainer-c/frontends/language/hugging_face_config.h"

#define WEIGHTS_FILE "model.safetensors"
#define INDEX_FILE WEIGHTS_FILE ".index.json"

enum { MAX_JSON_BYTES = 4 << 20 };

typedef struct {
  const nntc_weight_file *file;
  const nntc_stored_tensor *stored;
} folder_tensor;

typedef struct {
  nntc_decoder_checkpoint checkpoint;
  nntc_region region;
  const char *path;
  NNTC_LIST(nntc_backbone_file) files;
  NNTC_LIST(nntc_weight_file *) shards;
  NNTC_LIST(folder_tensor) tensors;
  nntc_name_index by_name;
  nntc_qparams_cache qparams;
} model_folder;

static void close_folder(nntc_decoder_checkpoint *checkpoint) {
  model_folder *folder = (model_folder *)checkpoint;
  nntc_region region = folder->region;
  for (size_t i = 0; i < folder->shards.count; i++) nntc_safetensors_close(folder->shards.items[i]);
  nntc_workspace_release(&folder->qparams.memory);
  nntc_region_release(&region);
}

static nntc_status find_tensor(const model_folder *folder, const char *name, folder_tensor *tensor) {
  size_t at;
  if (!nntc_name_index_find(&folder->by_name, name, &at)) return NNTC_FAIL(NNTC_BAD_DATA, "it is missing");
  *tensor = folder->tensors.items[at];
  return nntc_check_readable(tensor->stored);
}

/* Floats are held in fp32, so that trained weights lose nothing when they are saved or loaded. */
static nntc_status describe(const nntc_decoder_checkpoint *self, const char *name, nntc_shape *shape,
                            const nntc_dtype **dtype) {
  folder_tensor tensor;
  NNTC_TRY(find_tensor((const model_folder *)self, name, &tensor));
  const nntc_dtype *stored = tensor.stored->tensor.dtype;
  *shape = tensor.stored->info.shape;
  *dtype = nntc_dtype_is_float(stored) || tensor.stored->scales ? NULL : stored;
  return NNTC_OK;
}

static nntc_status open_weight(const nntc_decoder_checkpoint *self, const char *name, nntc_region *region,
                               nntc_backbone_weight *weight) {
  model_folder *folder = (model_folder *)self;
  folder_tensor tensor;
  NNTC_TRY(find_tensor(folder, name, &tensor));
  const nntc_stored_tensor *stored = tensor.stored;
  nntc_stored_source *source = NNTC_NEW(region, nntc_stored_source, 1);
  if (!source) return NNTC_NO_MEMORY;
  *source = (nntc_stored_source){stored, &folder->qparams};
  *weight = (nntc_backbone_weight){nntc_source_of_stored(source), .safetensors = tensor.file};
  if (stored->scales) return NNTC_OK;
  weight->stored = stored->tensor;
  weight->range = (nntc_file){NNTC_IN_DESCRIPTOR, stored->elements.fd, tensor.file->path,
                              .offset = stored->elements.offset, .length = (int64_t)stored->info.bytes};
  return NNTC_OK;
}

static const char *path_of(model_folder *folder, const char *name) {
  return nntc_region_join(&folder->region, folder->path, "/", name);
}

static nntc_status read_json(model_folder *folder, const char *name, json_t **json) {
  const nntc_file file = nntc_file_at(path_of(folder, name));
  *json = NULL;
  if (!file.name) return NNTC_NO_MEMORY;
  NNTC_TRY(NNTC_APPEND(&folder->region, &folder->files, (nntc_backbone_file){file.name, -1}));
  nntc_region work = {.context = folder->region.context};
  char *text;
  nntc_status status = nntc_read_text_file(&file, MAX_JSON_BYTES, &work, &text);
  if (status == NNTC_OK) status = nntc_json_parse(text, strlen(text), json);
  nntc_region_release(&work);
  return status;
}

static nntc_status read_config(model_folder *folder, nntc_decoder_config *config) {
  json_t *json;
  NNTC_TRY(read_json(folder, NNTC_HUGGING_FACE_CONFIG, &json));
  const nntc_status status = nntc_read_hugging_face_config(json, config);
  json_decref(json);
  return status;
}

static nntc_status add_tensor(model_folder *folder, const char *name, folder_tensor tensor) {
  if (nntc_name_index_find(&folder->by_name, name, &(size_t){0})) {
    return NNTC_FAIL(NNTC_BAD_DATA, "tensor '%s' is in two shards", name);
  }
  NNTC_TRY(nntc_name_index_add(&folder->by_name, &folder->region, name, folder->tensors.count));
  return NNTC_APPEND(&folder->region, &folder->tensors, tensor);
}

static nntc_status open_shard(model_folder *folder, const char *path) {
  nntc_weight_file *file;
  NNTC_TRY(NNTC_APPEND(&folder->region, &folder->shards, NULL));
  NNTC_TRY(nntc_safetensors_open(folder->region.context, nntc_file_at(path), &file));
  folder->shards.items[folder->shards.count - 1] = file;
  NNTC_TRY(NNTC_APPEND(&folder->region, &folder->files, (nntc_backbone_file){path, file->extent.fd}));
  for (size_t i = 0; i < file->stored_count; i++) {
    const nntc_stored_tensor *stored = &file->tensors[i];
    if (!stored->is_qparam) NNTC_TRY(add_tensor(folder, stored->info.name, (folder_tensor){file, stored}));
  }
  for (size_t i = 0; i < file->aliases.count; i++) {
    const nntc_tensor_alias alias = file->aliases.items[i];
    NNTC_TRY(add_tensor(folder, alias.name, (folder_tensor){file, &file->tensors[alias.tensor]}));
  }
  return NNTC_OK;
}

static nntc_status open_shards(model_folder *folder) {
  const char *single = path_of(folder, WEIGHTS_FILE), *index = path_of(folder, INDEX_FILE);
  if (!single || !index) return NNTC_NO_MEMORY;
  if (!nntc_is_missing(single)) return open_shard(folder, single);
  if (nntc_is_missing(index)) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "it has neither " WEIGHTS_FILE " nor " INDEX_FILE "; weights in pytorch_model.bin are not read");
  }
  nntc_file_list shards = {0};
  NNTC_TRY(NNTC_APPEND(&folder->region, &folder->files, (nntc_backbone_file){index, -1}));
  NNTC_TRY(nntc_list_shards(index, &folder->region, &shards));
  for (size_t i = 0; i < shards.count; i++) NNTC_TRY(open_shard(folder, shards.items[i].name));
  return NNTC_OK;
}

/* A tensor that the settings leave unused belongs to another model. Old files hold the rotary frequencies too. */
static nntc_status check_all_used(model_folder *folder, const nntc_backbone *backbone) {
  nntc_name_index used = {0};
  for (size_t i = 0; i < backbone->weights.count; i++) {
    NNTC_TRY(nntc_name_index_add(&used, &folder->region, backbone->weights.items[i], i));
  }
  for (size_t i = 0; i < folder->tensors.count; i++) {
    const char *name = folder->tensors.items[i].stored->info.name;
    const bool is_redundant = strcmp(name, NNTC_DECODER_HEAD) == 0 || nntc_ends_with(name, ".inv_freq");
    if (is_redundant || nntc_name_index_find(&used, name, &(size_t){0})) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "tensor '%s' has no place in the model that " NNTC_HUGGING_FACE_CONFIG " describes", name);
  }
  return NNTC_OK;
}

static nntc_status read_folder(model_folder *folder, nntc_decoder_config *config) {
  NNTC_TRY_IN(read_config(folder, config), NNTC_HUGGING_FACE_CONFIG);
  NNTC_TRY(open_shards(folder));
  folder->checkpoint.files = folder->files.items;
  folder->checkpoint.file_count = folder->files.count;
  return NNTC_OK;
}

nntc_status nntc_hugging_face_open(const nntc_context *context, const nntc_backbone_request *request,
                                   nntc_backbone **backbone) {
  nntc_region region = {.context = context};
  model_folder *folder = NNTC_NEW(&region, model_folder, 1);
  *backbone = NULL;
  if (!folder) return NNTC_NO_MEMORY;
  *folder = (model_folder){{"Hugging Face", .describe = describe, .open_weight = open_weight, .close = close_folder},
                           region,
                           request->file.name,
                           .qparams.memory.context = context};
  nntc_decoder_config config;
  nntc_status status = read_folder(folder, &config);
  if (status != NNTC_OK) {
    close_folder(&folder->checkpoint);
    return status;
  }
  NNTC_TRY(nntc_decoder_open(context, &config, &folder->checkpoint, request->outputs, backbone));
  status = check_all_used(folder, *backbone);
  if (status == NNTC_OK) return NNTC_OK;
  (*backbone)->close(*backbone);
  *backbone = NULL;
  return status;
}
