/* A module is a model as a front end hands it over: its ports, and a function that emits its forward graph. */
#ifndef NNTC_GRAPH_MODULE_H
#define NNTC_GRAPH_MODULE_H

#include "base/name_index.h"
#include "graph/labels.h"
#include "graph/parameter.h"
#include "nntc/plan.h"

typedef enum NNTC_ONE_BYTE {
  NNTC_NO_LABEL,
  NNTC_LABEL_REAL,        /* A real-valued target. */
  NNTC_LABEL_CATEGORICAL, /* Probabilities that share a row, or the index of one class if the port is int32. */
  NNTC_LABEL_BINARY,      /* Each element is an independent probability. */
} nntc_label_kind;

/* The sizes that may differ from one program of a module to the next. */
typedef struct {
  int64_t batch;
  int64_t length; /* The sequence length, or 0 if the module has no such axis. */
} nntc_sizes;

typedef struct {
  nntc_port_info info; /* Its shape is that at the module's largest length. */
  nntc_label_kind label;
  const nntc_dtype *dtype; /* Set with the shape, from the traced value. */
  unsigned length_axes;    /* For an input, bit i is set if axis i of a sample is the sequence length. */
  bool is_mask;            /* An input that only hides attention scores, and so may hold minus infinity. */
  int64_t indices;         /* If it holds indices, the number of embedding rows or classes; else 0. */
  int axes_after_classes;  /* For an output or a label: 0 if its classes or targets lie along the last axis. */
  nntc_class_weights *class_weights; /* For a label. It may be null. */
  bool has_absolute_loss;            /* Its loss grows with the scale of its targets, rather than with the square. */
  int64_t sample_rate; /* For an input that holds a waveform, the rate that the model takes it to have; else 0. */
  bool is_pcm;         /* That waveform must run from -1 to 1. */
  nntc_interval output_range; /* The range of an output's activation function. */
  /* For an attention mask: a layer that also uses it as numbers, which makes a bool mask ambiguous. It may be null. */
  const char *mask_conflict;
} nntc_port;

typedef struct {
  nntc_port *items;
  size_t count;
} nntc_ports;

/* Returns the number of elements in one sample, summed over the ports. */
int64_t nntc_ports_elements(nntc_ports ports);

/* Sets the shape of one sample, and the dtype. */
void nntc_port_set_type(nntc_port *port, nntc_shape sample, const nntc_dtype *dtype);

/* Returns the length at which an input's samples have this shape, ignoring axes of size 1, or 0 if there is none. The
 * result may exceed the module's largest length. */
int64_t nntc_port_length(const nntc_port *port, const nntc_shape *sample);

/* A sample's shape for messages, with colons between the axes: 1:length:32. */
typedef struct {
  char text[2 * sizeof(nntc_shape_text)];
} nntc_port_shape_text;
nntc_port_shape_text nntc_port_format_shape(const nntc_port *port);

static inline bool nntc_port_has_class_indices(const nntc_port *port) {
  return port->label == NNTC_LABEL_CATEGORICAL && port->dtype == &nntc_dtype_int32;
}

/* Returns where an output has its classes, its independent sigmoids or its targets. A label gives that of its output.
 */
static inline nntc_class_layout nntc_port_class_layout(const nntc_port *port) {
  nntc_class_layout layout = nntc_class_layout_of(&port->info.shape, port->axes_after_classes);
  if (port->indices && nntc_port_has_class_indices(port)) layout.classes = port->indices;
  return layout;
}

/* Returns the rows in which one class is chosen. They lie along the last axis, unless they are logits. */
static inline nntc_class_layout nntc_port_rows(const nntc_port *port) {
  if (port->label == NNTC_LABEL_CATEGORICAL) return nntc_port_class_layout(port);
  return nntc_class_layout_of(&port->info.shape, 0);
}

/* Returns the number of classes of a label or an output. */
static inline int64_t nntc_port_classes(const nntc_port *port) { return nntc_port_rows(port).classes; }

/* Describes a batch of `samples` samples of a port. The tensor has no data. */
nntc_tensor nntc_port_tensor(const nntc_port *port, int64_t samples);

/* What a program is for. STATISTICS is like EVALUATE, but batch normalization records the statistics of each batch. */
typedef enum { NNTC_PHASE_TRAIN, NNTC_PHASE_STATISTICS, NNTC_PHASE_EVALUATE, NNTC_PHASE_PREDICT } nntc_phase;

/* One call of a module's forward function. */
typedef struct {
  /* The caller sets these fields. */
  nntc_graph *graph;
  nntc_parameter_scope parameters; /* The forward function declares its parameters here. */
  nntc_phase phase;
  nntc_sizes sizes;    /* Its batch size is that of one micro-batch. */
  int64_t time_chunks; /* A recurrence is cut into so many pieces, so that each can be recomputed alone. */

  /* The forward function sets these fields. There is no label and no loss when predicting. */
  nntc_value *inputs, *labels, *outputs; /* Indexed by port. */
  nntc_value *layer_outputs;
  int *axes_after_classes; /* Indexed by output port. They start as zeros. */
  nntc_value loss;
} nntc_trace;

/* A named group of ops, for reports, error messages and quantization ranges. */
typedef struct {
  const char *name, *type;
  nntc_shape output_shape; /* The shape at the module's largest sizes. */
  /* For a layer inside an imported network, the layer that imports that. Its output may then have the batch on any
   * axis, or be absent. */
  const char *importer;
} nntc_module_layer;

/* A module is a small value that owns nothing, so it may be copied. */
typedef struct nntc_module nntc_module;
struct nntc_module {
  /* Emits the ops and declares the parameters. The graph records the first error. Micro-batching calls it with a
   * smaller batch, so the batch size may only decide the size of the axis that holds the samples. */
  void (*forward)(const nntc_module *module, nntc_trace *trace);
  /* Adds to the error message where the model's source has a layer, or a key of it or of the whole model. The function
   * may be null, and so may the layer and the key. */
  void (*locate_error)(const nntc_module *module, const char *layer, const char *key);
  void *source;     /* The front end's private data. */
  unsigned options; /* The front end's private flags. */

  nntc_sizes max_sizes; /* Memory is planned for them. */
  bool is_unbatched;    /* Each port has the shape of a whole tensor, and the batch size is 1. It only predicts. */
  nntc_ports ports[NNTC_PORT_OUTPUT + 1]; /* Indexed by kind. Label i belongs to output i. */
  nntc_module_layer *layers;
  size_t layer_count;
  const size_t *layer_order; /* The layers' indices in execution order. */
  nntc_name_index layers_by_name;
};

/* Completes a new module with the shapes and dtypes of its ports and layers, by tracing it once. A label that the phase
 * does not trace is like its output, but with a class axis of 1 if its dtype is already int32.
 * It fails if a parameter's shape would depend on the length. */
nntc_status nntc_module_infer_shapes(nntc_module *module, const nntc_context *context, nntc_phase phase);

/* Specializes the module to a shorter largest length, with the shapes that its ports and layers have there. It fails
 * with NNTC_BAD_DATA if the module does not accept that length. The result refers to the region. */
nntc_status nntc_module_at_length(const nntc_module *module, int64_t length, nntc_region *region, nntc_module *result);

/* Gives the module's ports by kind, with the shapes that they have in a trace. They may refer to the region. */
nntc_status nntc_trace_ports(const nntc_module *module, const nntc_trace *trace, nntc_region *region,
                             nntc_ports *ports);

/* Calls the forward function. The trace's arrays go into the region, and the graph records any error. */
void nntc_module_trace(const nntc_module *module, nntc_trace *trace, nntc_region *region);

/* Returns the status unchanged. After a failure it adds the source location to the error message. */
nntc_status nntc_module_locate(const nntc_module *module, nntc_status status, const char *layer, const char *key);

/* Returns the index of the named layer, or 0 for a null or unknown name. */
size_t nntc_module_find_layer(const nntc_module *module, const char *name);

#endif
