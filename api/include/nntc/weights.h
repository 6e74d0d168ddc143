/* Weight files, which are safetensors. To a model, a name that ends in .bin means NNTrainer's format instead. */
#ifndef NNTC_WEIGHTS_H
#define NNTC_WEIGHTS_H

#include "nntc/model.h"
#include "nntc/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  NNTC_LOAD_PARTIAL = 1, /* A missing or misshapen weight is logged and keeps its value. */
  /* Weights that do not train stay in their files, mapped read-only, where those hold them as the model does. Nothing
   * may then overwrite or truncate a file in place: that would change the weights, or raise SIGBUS. Saving over it,
   * deleting it and closing its descriptor are safe. Buffers are always copied. [Model] map_weights does the same. */
  NNTC_LOAD_MAP = 2,
};

/* Loads a compiled model from one or more files; where several hold a weight, the last wins. Every file is checked
 * whole before any weight changes. Tensors that the model does not use are logged and skipped, and those of another
 * dtype are converted as they stream in. Files with no LoRA adapters at all reset the model's. The optimizer then
 * starts afresh, unless [Model] continue_train is set or nntc_model_train is under way.
 * An adapter or a file of what was trained is applied in full or refused, also under NNTC_LOAD_PARTIAL. Its base may
 * come before or after it in the list, or from an earlier call. A PEFT folder may stand for its file.
 * Two such files in a list must not hold the same weight. A later call may replace one, but only all of it.
 * A checkpoint at a path brings the base that it names, as far as the model and the other files lack that. It may be
 * loaded in part, and only such files and other checkpoints may follow it with weights that it holds.
 * An imported network's own weights are the base of every load, and supply what the files lack.
 * Loading an integer model (see integer.h), or floats after one, recompiles the model and changes its plan. */
NNTC_API nntc_status nntc_model_load_weights(nntc_model *model, const char *const *paths, size_t path_count,
                                             uint32_t flags);

enum {
  NNTC_SAVE_TRAINED_ONLY = 1, /* Leaves out frozen weights. With LoRA, that gives a file of the adapters. */
  NNTC_SAVE_DRY_RUN = 2,      /* Only checks the path, the room and the dtype, as is wise before a long run. */
  NNTC_SAVE_MERGE_LORA = 4,   /* Adds the adapters into their weights, for a model without LoRA. */
  NNTC_SAVE_MODEL = 8,        /* Adds the graph and the tokenizer, which makes a bundle for nntc_model_read. */
};

/* Matrices and filters are quantized to `dtype` (see tensor.h) as they stream out, unless their layer has a save_dtype.
 * Null stands for [Model] save_dtype, or else the dtype that the model declares for them. Memory is left as it was.
 * It writes a temporary file, syncs it and renames it, so an earlier file survives any failure. It never replaces an
 * input, a file of another kind or better weights: it fails, or keeps the earlier file beside the new one
 * (docs/files.md). */
NNTC_API nntc_status nntc_model_save_weights(nntc_model *model, const char *path, const char *dtype, uint32_t flags);

/* Saves weights from files, read as nntc_model_load_weights would. It needs no pool, and leaves the model's alone.
 * For a model that imports a network, its file supplies the weights that they lack, and there may be no sources. */
NNTC_API nntc_status nntc_model_convert_weights(nntc_model *model, const char *const *sources, size_t source_count,
                                                const char *path, const char *dtype, uint32_t flags);

/* Writes the whole model: its graph, its weights and its preprocessing. The format is "safetensors" for a bundle,
 * as NNTC_SAVE_MODEL makes, "onnx" for other runtimes, or null to go by the path's ending. It is written as safely as
 * weights are. The format "peft" writes only the LoRA adapters, as a folder for PEFT. */
NNTC_API nntc_status nntc_model_export(nntc_model *model, const char *path, const char *format);

/* Saves text about a model, such as a chart or a table of losses, as safely as its weights. It replaces only a file
 * that starts with the signature, and that the model has no other use for. With a null text it only checks. */
NNTC_API nntc_status nntc_model_save_report(nntc_model *model, const char *path, const char *signature,
                                            const char *text);

/* Later releases may add fields at the end. */
typedef struct nntc_saved_tensor_info {
  const char *name;
  const char *dtype;
  nntc_shape shape;
  uint64_t bytes;        /* With its scales and zero points. */
  double relative_error; /* The norm of the error over the norm of the values. */
  double largest_error;
} nntc_saved_tensor_info;

/* What the model last saved or converted, valid until it does so again; null past the last. */
NNTC_API const nntc_saved_tensor_info *nntc_model_saved_tensor(const nntc_model *model, size_t index);

/* A file opened for a look at its contents. It owns the structs below, which may gain fields at their ends. */
typedef struct nntc_weight_file nntc_weight_file;

typedef struct nntc_weight_file_info {
  int32_t format_version; /* 0 for a file from elsewhere. */
  const char *checksum;   /* Already verified; null for a file from elsewhere. */
  size_t tensor_count;
  uint64_t bytes;
  const char *activations; /* Null unless it is an integer model; else their dtype, and perhaps more words. */
} nntc_weight_file_info;

typedef struct nntc_stored_tensor_info {
  const char *name;
  const char *dtype;
  nntc_shape shape;
  uint64_t bytes; /* With its scales and zero points, which are not listed themselves. */
} nntc_stored_tensor_info;

NNTC_API nntc_status nntc_weight_file_open(const nntc_context *context, const char *path, nntc_weight_file **file);
NNTC_API void nntc_weight_file_close(nntc_weight_file *file);
NNTC_API const nntc_weight_file_info *nntc_weight_file_describe(const nntc_weight_file *file);

/* Enumerates the tensors in file order; null past the last. */
NNTC_API const nntc_stored_tensor_info *nntc_weight_file_tensor(const nntc_weight_file *file, size_t index);

/* Reads a new tensor of the stored dtype. Those that weights cannot have, such as F64 and I64, come as fp32. */
NNTC_API nntc_status nntc_weight_file_read(const nntc_weight_file *file, const char *name, nntc_tensor **tensor);

/* Saves tensors exactly, in their own dtypes, and as safely as nntc_model_save_weights. */
NNTC_API nntc_status nntc_weight_file_write(const char *path, const char *const *names, nntc_tensor *const *tensors,
                                            size_t count);

#ifdef __cplusplus
}
#endif
#endif
