/* A backbone is a trained network from a file of another format, such as ONNX. It takes one section of a model, and
 * brings its own layers and weights. Its values keep the shapes that its file gives them. */
#ifndef NNTC_LAYERS_BACKBONE_H
#define NNTC_LAYERS_BACKBONE_H

#include "base/text.h"
#include "layers/layer.h"
#include "nntc/file.h"
#include "tensor/quant/stream.h"

/* These stand for sizes that the file leaves free. */
enum { NNTC_FREE_LENGTH = -1, NNTC_FREE_BATCH = -2, NNTC_FREE_SIZE = -3 };

typedef struct {
  const char *name;
  const nntc_dtype *dtype; /* fp32, int32 or bool. */
  bool is_int64;           /* The file declares int64, which is computed in int32. */
  nntc_shape shape;        /* Only for an input, since files declare wrong shapes for outputs. */
  int64_t indices;         /* If an input indexes an embedding, the number of its rows; else 0. */
  int onnx_type;           /* The element type that an ONNX file declares, or 0. */
} nntc_backbone_port;

/* Where the file has the values of a parameter. */
typedef struct {
  nntc_source values; /* In row-major order. */
  /* If the file holds them just as this row-major tensor would, they can be read or mapped from a byte range. */
  nntc_tensor stored;
  nntc_file range;
  const int64_t *row_order; /* Unless it is null, row i is row row_order[i] of the range, which cannot be mapped. */
  const struct nntc_weight_file *safetensors; /* If that is what holds it. It may record the weight's origin. */
} nntc_backbone_weight;

/* A file that a backbone holds open. */
typedef struct {
  const char *path; /* Null for a buffer or a descriptor. */
  int fd;           /* -1 for a buffer. */
} nntc_backbone_file;

typedef struct nntc_backbone nntc_backbone;
struct nntc_backbone {
  const char *format; /* For messages, such as "ONNX". */
  NNTC_LIST(nntc_backbone_port) inputs, outputs;
  NNTC_LIST(nntc_module_layer) layers; /* In execution order. Their shapes are not set. */
  NNTC_LIST(const char *) weights;     /* The names that `forward` may declare. */
  NNTC_LIST(nntc_backbone_file) files; /* Its own, and all that hold its weights. */
  const char *schema;                  /* The names of its classes and columns, as weight files hold them, or null. */
  int64_t context_length;              /* The longest sequence that a language model was made for, or 0. */
  uint32_t checksum;                   /* Of what it computes, apart from the values of its weights. */

  /* Emits the ops for b->inputs, and declares the parameters under the file's names. It sets a value for each output,
   * and for each layer that has one at run time. A failure is left in the graph. It reads no file, and takes the
   * layers' names as they are at the time, since the model may rename some. */
  void (*forward)(const nntc_backbone *backbone, nntc_builder *b, nntc_value *outputs, nntc_value *layer_outputs);
  /* Opens the values of a parameter that `forward` declares. The result refers to the region. */
  nntc_status (*open_weight)(const nntc_backbone *backbone, const char *name, nntc_region *region,
                             nntc_backbone_weight *weight);
  /* Copies into the region all that opening it again under `lacks_weights` takes. */
  nntc_status (*copy_graph)(nntc_backbone *backbone, nntc_region *region, nntc_file *graph);
  const char *graph_ending; /* That of such a copy's name, such as ".onnx". */
  void (*close)(nntc_backbone *backbone);
};

/* The builder's config is null, or lists the layers that are the exceptions to b->frozen. */
static inline bool nntc_backbone_layer_is_frozen(const nntc_builder *b, const char *layer) {
  const nntc_texts *exceptions = (const nntc_texts *)b->config;
  for (size_t i = 0; exceptions && i < exceptions->count; i++) {
    if (nntc_same_name(exceptions->items[i], layer)) return !b->frozen;
  }
  return b->frozen;
}

typedef struct {
  nntc_file file;     /* It stays valid until the backbone is closed. */
  nntc_texts outputs; /* The names of inner values to take in place of the file's outputs. There may be none. */
  bool lacks_weights; /* The file is from copy_graph, and must lead to no other. */
  const struct nntc_weight_file *weights; /* If so, the bundle that has them, or null. */
} nntc_backbone_request;

#endif
