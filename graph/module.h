/* A module is a model as a front end hands it over: its ports, and a function that emits its forward graph. */
#ifndef NNTC_GRAPH_MODULE_H
#define NNTC_GRAPH_MODULE_H

#include "base/name_index.h"
#include "graph/parameter.h"
#include "nntc/plan.h"

typedef enum {
  NNTC_NO_LABEL,
  NNTC_LABEL_ANY,
  NNTC_LABEL_CATEGORICAL, /* Probabilities that share a row, or the index of one class if the port is int32. */
  NNTC_LABEL_BINARY,      /* A probability each. */
} nntc_label_kind;

/* The sizes that may differ from one program of a module to the next. */
typedef struct {
  int64_t batch;
  int64_t length; /* Of a sequence. It is 0 if the module has no such axis. */
} nntc_sizes;

typedef struct {
  nntc_port_info info; /* Its shape is that at the module's largest length. */
  nntc_label_kind label;
  const nntc_dtype *dtype;    /* Set with the shape, from the traced value. */
  unsigned length_axes;       /* Of an input: bit i is set if axis i of a sample is the length. */
  bool is_mask;               /* An input that only hides attention scores, and so may hold minus infinity. */
  int64_t indices;            /* How many rows or classes its indices pick from; else 0. */
  nntc_interval output_range; /* The range of an output's activation function. */
  /* Of an input that is added to scores: a layer that also computes with it, so that True has no one value. Or null. */
  const char *mask_conflict;
} nntc_port;

typedef struct {
  nntc_port *items;
  size_t count;
} nntc_ports;

/* Of one sample. */
int64_t nntc_ports_elements(nntc_ports ports);

/* Sets the shape of one sample, and the dtype. */
void nntc_port_set_type(nntc_port *port, nntc_shape sample, const nntc_dtype *dtype);

/* The length at which an input's samples have this shape, but for axes of size 1; or 0 if there is none. It may be
 * above the limit. */
int64_t nntc_port_length(const nntc_port *port, const nntc_shape *sample);

/* A sample's shape for messages, such as 1:length:32. */
typedef struct {
  char text[2 * sizeof(nntc_shape_text)];
} nntc_port_shape_text;
nntc_port_shape_text nntc_port_format_shape(const nntc_port *port);

static inline bool nntc_port_has_class_indices(const nntc_port *port) {
  return port->label == NNTC_LABEL_CATEGORICAL && port->dtype == &nntc_dtype_int32;
}

/* Of a label or an output. */
static inline int64_t nntc_port_classes(const nntc_port *port) {
  return nntc_port_has_class_indices(port) ? port->indices : nntc_shape_last(&port->info.shape);
}

/* Describes so many samples of a port. The tensor has no data. */
nntc_tensor nntc_port_tensor(const nntc_port *port, int64_t samples);

/* What a program is for. Updating statistics is evaluating, but batch normalization measures each batch. */
typedef enum { NNTC_PHASE_TRAIN, NNTC_PHASE_STATISTICS, NNTC_PHASE_EVALUATE, NNTC_PHASE_PREDICT } nntc_phase;

/* One call of a module's forward function. */
typedef struct {
  /* Given to the function. */
  nntc_graph *graph;
  nntc_parameter_scope parameters;
  nntc_phase phase;
  nntc_sizes sizes;    /* Its batch is the samples that the ops see at once. */
  int64_t time_chunks; /* A recurrence is cut into so many pieces, so that each can be recomputed alone. */

  /* Filled in by the function. There is no label and no loss when predicting. */
  nntc_value *inputs, *labels, *outputs; /* By port. */
  nntc_value *layer_outputs;
  nntc_value loss;
} nntc_trace;

/* The name that a group of ops is stamped with, for reports, error messages and quantization ranges. */
typedef struct {
  const char *name, *type;
  nntc_shape output_shape; /* For the largest sizes. */
} nntc_module_layer;

/* It is a small value that owns nothing, so it may be copied. */
typedef struct nntc_module nntc_module;
struct nntc_module {
  /* Emits the ops and declares the parameters. A failure is left in the graph. Micro-batching calls it with a
   * smaller batch, so the batch size may only decide the size of the axis that holds the samples. */
  void (*forward)(const nntc_module *module, nntc_trace *trace);
  /* Adds to the error message where the model's source has a layer, or a key of it or of the whole model. The function
   * may be null, and so may the layer and the key. */
  void (*locate_error)(const nntc_module *module, const char *layer, const char *key);
  void *source;     /* The front end's own. */
  unsigned options; /* The front end's own. */

  nntc_sizes max_sizes;                   /* Memory is planned for them. */
  nntc_ports ports[NNTC_PORT_OUTPUT + 1]; /* By kind. Label i belongs to output i, but has an item of its own. */
  nntc_module_layer *layers;
  size_t layer_count;
  const size_t *layer_order; /* The order in which they run. */
  nntc_name_index layers_by_name;
};

/* Completes a new module with the shapes and dtypes of its ports and layers, by tracing it once. A label that the phase
 * does not trace is like its output, but with a last axis of 1 if its dtype is already int32.
 * It fails if a parameter's shape would depend on the length. */
nntc_status nntc_module_infer_shapes(nntc_module *module, const nntc_context *context, nntc_phase phase);

/* The same module with a shorter length as its largest, and so with the shapes that its ports and layers have there.
 * It fails with NNTC_BAD_DATA if the module does not take that length. The result refers to the region. */
nntc_status nntc_module_at_length(const nntc_module *module, int64_t length, nntc_region *region, nntc_module *result);

/* The module's ports by kind, with the shapes that they have in a trace. They may refer to the region. */
nntc_status nntc_trace_ports(const nntc_module *module, const nntc_trace *trace, nntc_region *region,
                             nntc_ports *ports);

/* Calls the forward function. The trace's arrays go into the region, and a failure is left in the graph. */
void nntc_module_trace(const nntc_module *module, nntc_trace *trace, nntc_region *region);

/* Passes a status on, and says where a failure lies. */
nntc_status nntc_module_locate(const nntc_module *module, nntc_status status, const char *layer, const char *key);

/* The index of a layer that an op or a parameter names. Those that name none count as the first's. */
size_t nntc_module_find_layer(const nntc_module *module, const char *name);

#endif
