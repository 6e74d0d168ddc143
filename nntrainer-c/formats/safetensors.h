/* The safetensors container: a length, a JSON header, then the tensors back to back. docs/files.md has our additions.
 */
#ifndef NNTC_FORMATS_SAFETENSORS_H
#define NNTC_FORMATS_SAFETENSORS_H

#include "base/name_index.h"
#include "memory/mapping.h"
#include "nntrainer-c/formats/extent.h"
#include "nntrainer-c/formats/stored_tensor.h"

/* A file states the earliest version that has all of its contents. */
enum {
  NNTC_FORMAT_VERSION = 1,
  NNTC_INTEGER_FORMAT_VERSION = 2,
  NNTC_MIXED_PRECISION_FORMAT_VERSION = 3,
  NNTC_LATEST_FORMAT_VERSION = 5,
};
#define NNTC_BUNDLE_VERSION "5"
enum { NNTC_CHECKSUM_DIGITS = 8 };
#define NNTC_METADATA_KEY "__metadata__"
#define NNTC_VERSION_KEY "nntc.format_version"
#define NNTC_CHECKSUM_KEY "nntc.checksum"
#define NNTC_ACTIVATIONS_KEY "nntc.activations"
/* A bundle has its sections under this key, and other files as tensors of bytes whose names have the prefix. */
#define NNTC_MODEL_KEY "nntc.model"
#define NNTC_ATTACHMENT_PREFIX "nntc.file."
/* The CRC-32 of the whole file, taken while its own digits are still these zeros. */
#define NNTC_CHECKSUM_PREFIX "crc32:"
#define NNTC_BLANK_CHECKSUM NNTC_CHECKSUM_PREFIX "00000000"

/* The metadata of a tensor that is not plain floats: "nntc.tensor.<name>": "<dtype> <shape>[ channels_last]". */
#define NNTC_TENSOR_KEY_PREFIX "nntc.tensor."
#define NNTC_CHANNELS_LAST_WORD "channels_last"
/* The factor that an adapter was trained under. */
#define NNTC_LORA_KEY_PREFIX "nntc.lora_scale."
/* The prefix of the keys that hold a checkpoint's state. */
#define NNTC_RUN_KEY_PREFIX "nntc.run."
/* Only an update of federated learning has this key. See train/federated/update_header.h. */
#define NNTC_UPDATE_KEY "nntc.update"
#define NNTC_UPDATE_FORMAT_VERSION "4"
#define NNTC_SCALE_SUFFIX ".scale"
#define NNTC_ZERO_POINT_SUFFIX ".zero_point"

/* The tensors in a folder that PEFT has saved. */
#define NNTC_PEFT_WEIGHTS "adapter_model.safetensors"

/* Only a file of trained weights without their base has such keys. See params/base_checksum.h. */
#define NNTC_BASE_KEY_PREFIX "nntc.base."

#define NNTC_ZIP_MESSAGE "it is a zip archive, as from torch.save; save the weights as safetensors instead"
#define NNTC_COMPUTATION_KEY_PREFIX "nntc.layer."

/* An entry of the metadata. */
typedef struct {
  const char *key, *text;
} nntc_metadata_entry;

typedef NNTC_LIST(nntc_metadata_entry) nntc_metadata;

/* safetensors' save_model stores tied weights under one name, and maps the others to it in the metadata. */
typedef struct {
  const char *name;
  size_t tensor;
} nntc_tensor_alias;

struct nntc_weight_file {
  nntc_region region;
  const char *path;
  nntc_extent extent;
  nntc_mapping *in_memory; /* If the file is in memory that weights may stay in; else null. */
  bool has_slots;          /* Later checkpoints overwrite it in place, so it must not be mapped. */
  bool is_header_only;
  uint32_t header_crc;
  nntc_name_index metadata_by_key;
  nntc_metadata metadata; /* The "nntc." entries, except those of single tensors. */
  nntc_weight_file_info info;
  nntc_stored_tensor *tensors;
  size_t stored_count;
  nntc_name_index by_name;
  NNTC_LIST(nntc_tensor_alias) aliases;
  const nntc_stored_tensor_info **listed; /* The tensors that are not quantization parameters. */
};

/* Checks the whole structure, and the checksum if there is one. A PEFT folder stands for its weights. */
nntc_status nntc_safetensors_open(const nntc_context *context, nntc_file from, nntc_weight_file **file);
/* The two steps of nntc_safetensors_open, for a caller that reads tensors in between: verifying reads only what the
 * caller has not. Until then nothing from the file may take effect. The second step's message has no path. */
nntc_status nntc_safetensors_open_unverified(const nntc_context *context, nntc_file from, nntc_weight_file **file);
nntc_status nntc_safetensors_verify(const nntc_weight_file *file);
/* Opens a file only for its info and metadata. It reads no data, and describes no tensors. */
nntc_status nntc_safetensors_read_header(const nntc_context *context, nntc_file from, nntc_weight_file **file);
void nntc_safetensors_close(nntc_weight_file *file);

/* Lets a tensor be found by that name, which outlives the file's index. */
nntc_status nntc_safetensors_index(nntc_weight_file *file, size_t index, const char *key);

/* Returns null if the file has no such tensor. Letter case counts only among names that differ in nothing else. */
const nntc_stored_tensor *nntc_safetensors_find(const nntc_weight_file *file, const char *name);

/* The text under a key of the metadata, or null. */
const char *nntc_safetensors_metadata(const nntc_weight_file *file, const char *key);

/* Whether any key of the metadata has this prefix. */
bool nntc_safetensors_has_metadata(const nntc_weight_file *file, const char *prefix);

/* Fails for a name that promises another format. */
nntc_status nntc_safetensors_check_name(const char *path);

/* The limits on a header, which a writer keeps too. */
nntc_status nntc_safetensors_check_header(const char *text, size_t bytes);

#endif
