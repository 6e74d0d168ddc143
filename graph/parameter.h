/* A tensor that outlives the step: a weight, a running statistic or an optimizer's moment. */
#ifndef NNTC_GRAPH_PARAMETER_H
#define NNTC_GRAPH_PARAMETER_H

#include "base/keys.h"
#include "base/name_index.h"
#include "graph/graph.h"
#include "graph/initializer.h"
#include "memory/mapping.h"
#include "tensor/format.h"

typedef enum {
  NNTC_ROLE_MATRIX,
  NNTC_ROLE_FILTER,
  NNTC_ROLE_EMBEDDING,       /* The table of an embedding. */
  NNTC_ROLE_VECTOR,          /* A bias or a scale. */
  NNTC_ROLE_ADAPTER,         /* Half of a LoRA pair: too small to be worth quantizing, and absent from a base model. */
  NNTC_ROLE_STATISTIC,       /* Saved like a weight, but has no gradient. */
  NNTC_ROLE_OPTIMIZER_STATE, /* Belongs to the optimizer. */
} nntc_role;

/* Returns whether weights of this role can be quantized. Those have their channels on axis 0; all others stay fp32. */
static inline bool nntc_role_is_quantized(nntc_role role) {
  return role == NNTC_ROLE_MATRIX || role == NNTC_ROLE_FILTER || role == NNTC_ROLE_EMBEDDING;
}

/* The names of the adapters of a layer's matrix, shaped [rank, in] and [out, rank]. */
#define NNTC_LORA_DOWN "lora_A.weight"
#define NNTC_LORA_UP "lora_B.weight"

/* Which of a model's types NNTrainer stores a weight in. */
typedef enum { NNTC_NNTRAINER_WEIGHT_TYPE, NNTC_NNTRAINER_ACTIVATION_TYPE, NNTC_NNTRAINER_FP32 } nntc_nntrainer_type;

/* A weight as NNTrainer has it. */
typedef struct {
  const char *name;
  nntc_shape shape;     /* N:C:H:W, from which initializers also take their fans. */
  bool swaps_axes;      /* Our axes 0 and 1 are the other way round, as in every matrix that multiplies. */
  int64_t swapped_rows; /* If not 0, our first two blocks of this many rows trade places, as a GRU's gates do. */
  int64_t
      unused_bias_elements; /* NNTrainer's own files have this many values behind it, though the layer has no bias. */
  nntc_nntrainer_type type;
} nntc_nntrainer_weight;

/* The largest activation range that calibration accepts. The square of a larger value would overflow fp32. */
#define NNTC_LARGEST_RANGE 1e19f

/* What a layer says about one of its weights. */
typedef struct {
  const char *name;
  nntc_shape shape; /* As in PyTorch and in weight files. */
  nntc_role role;
  int initializer;
  nntc_nntrainer_weight nntrainer;
  double decay; /* Adds decay * w to the gradient. */
  double l2;    /* Adds l2 * w to the gradient, and l2 / 2 * |w|^2 to the loss. */
  bool frozen;  /* The weight is frozen even in a trainable layer. */
  bool non_negative;
  bool is_range;              /* The lowest and the highest value of an activation. */
  bool is_optional;           /* Files may lack the weight, which is then initialized. */
  bool is_running_mean;       /* It is the running mean of a batch normalization. */
  bool has_explicit_momentum; /* Its layer has the key. */
  bool needs_two_samples;     /* Each sample gives it one value, and one value has no variance. */
  bool is_literal;            /* It is a constant of the model's own file, which weight files leave out. */
  bool may_be_buffer;         /* Its file does not say, so it trains only if `train` has its whole name. */
  nntc_texts tied_names;      /* The other names that a tied weight has in its source model. */
  /* Products read a matrix as [out, in]. These say that it is [in, out] in the model's own file, and also in the API
   * and in files of floats. */
  bool comes_transposed, is_transposed;
  bool has_frozen_adapters;
  bool has_lora_alpha; /* The model states the scale. */
  float lora_scale;    /* The scale of an adapted matrix and of its adapters. */
  int64_t lora_rank;   /* If it is not 0, the LoRA pass adds adapters to this matrix. */
} nntc_parameter_spec;

/* The dtypes that keys give to a layer's matrices and filters. Any may be absent. */
typedef struct {
  nntc_format own;       /* The layer's weight_dtype, which has the highest priority. */
  nntc_format if_frozen; /* The table's frozen_format, which comes next. */
  nntc_format otherwise; /* The model's model_tensor_type, which comes last. */
  nntc_format original;  /* Without any of those, the dtype in the model's own file, unless the weight is trained. */
  nntc_format saved;     /* The layer's save_dtype. */
  bool for_training;     /* The model trains, so weights that are not frozen are held in fp32. */
  bool unpacked;         /* The layer has packed = false. */
} nntc_weight_storage;

/* CRC-32s that tell one weight from another: of the name of its dtype, and of its values as fp32. */
typedef struct {
  bool is_known;
  uint32_t dtype, values;
  bool is_recorded; /* A file recorded it as that of the weight which its own was converted from. */
  bool may_be_copy; /* The weight's file is older or foreign, and would not have recorded a conversion. */
} nntc_weight_checksum;

/* What the LoRA pass records of a matrix and of its adapters. */
typedef struct {
  size_t matrix;          /* For an adapter, the index of its base matrix. */
  size_t down;            /* For the matrix and both adapters, the index of A. B follows A. */
  bool has_products;      /* A matrix product reads the matrix. */
  bool has_other_readers; /* Another op reads it without the adapters, as a tied embedding does. */
  bool is_transposed;     /* The matrix is [in, out], which PEFT calls fan_in_fan_out. */
} nntc_lora_info;

/* Where a parameter's values came from, before any training. */
typedef enum { NNTC_INITIALIZED, NNTC_LOADED_OR_SET, NNTC_LOADED_FROM_BIN } nntc_provenance;

/* Where a later process could get a parameter's values again, apart from a checkpoint. */
typedef enum { NNTC_IN_NO_FILE, NNTC_IN_WEIGHT_FILE, NNTC_IN_OWN_FILE } nntc_base_location;

typedef struct {
  const char *name; /* "<layer>.<weight>" */
  const char *layer;
  nntc_parameter_spec *spec;    /* Moments of one name share theirs, which has no shape. */
  nntc_weight_storage *storage; /* A declaration may leave it null. */
  nntc_tensor tensor;
  nntc_lora_info lora;
  double max_gradient_norm;                 /* 0 for no clipping. */
  const struct nntc_pretrained *pretrained; /* The model's own file, if that has its values. */
  double rate_factor;                       /* On the learning rate; 0 for none. */
  nntc_mapping *mapping;       /* Unless it is null, the payload is there, read-only. The scales stay in the pool. */
  size_t adapter_file;         /* Numbers the adapter or file of what was trained that supplied it; 0 for none. */
  size_t base_file;            /* Numbers its weight file among the store's known files, if that has a path; else 0. */
  nntc_weight_checksum origin; /* The checksum before any conversion. Changing the values makes it unknown. */
  nntc_provenance provenance;
  nntc_base_location base_location; /* It means nothing once the parameter has been trained. */
  bool frozen;
  bool is_in_file;  /* Its memory is a mapped swap file. */
  bool is_updated;  /* Training gives it a gradient. */
  bool was_trained; /* It was trained after its base model was loaded. Freezing does not reset this. */
  bool is_accepted; /* Its initial values may predict: training ran over them, or the caller said so. */
} nntc_parameter;

static inline bool nntc_parameter_is_trained(const nntc_parameter *parameter) {
  return !parameter->frozen && parameter->spec->role != NNTC_ROLE_STATISTIC &&
         parameter->spec->role != NNTC_ROLE_OPTIMIZER_STATE;
}

static inline bool nntc_has_adapters(const nntc_parameter *parameter) { return parameter->spec->lora_rank != 0; }

/* Records that no file has the parameter's values. */
static inline void nntc_forget_base(nntc_parameter *parameter) {
  parameter->base_location = NNTC_IN_NO_FILE;
  parameter->base_file = 0;
}

/* Records that training has changed every parameter that is not frozen. */
static inline void nntc_mark_trained(nntc_parameter *parameters, size_t count) {
  for (size_t i = 0; i < count; i++) {
    parameters[i].is_accepted = true;
    parameters[i].was_trained |= !parameters[i].frozen;
    parameters[i].origin.is_known &= parameters[i].frozen;
  }
}

/* Releases the parameter's mapped pages, so that paged state does not accumulate in memory. */
void nntc_parameter_release_pages(const nntc_parameter *parameter);

nntc_format nntc_declared_format(const nntc_parameter *parameter);

/* Describes the weight as a row-major tensor in that format. If its rows do not fill whole blocks, it falls back to
 * shorter blocks or to qint8, with a warning. */
nntc_status nntc_weight_in_format(const nntc_context *context, const nntc_parameter *parameter,
                                  const nntc_format *format, nntc_tensor *tensor);

/* One layer's use of a weight. A shared weight has several. */
typedef struct {
  const char *layer;
  size_t parameter;
} nntc_weight_use;

/* The first program of a model fills the table, and the others find their parameters there by name. */
typedef struct nntc_parameters {
  nntc_region *region;
  uint64_t seed;
  NNTC_LIST(nntc_parameter) list;
  nntc_name_index by_name;         /* It has the tied names too. */
  NNTC_LIST(nntc_weight_use) uses; /* By layer in sorted order, then in the order of NNTrainer's files. */
  bool for_training;               /* It belongs to a model that trains. */
  bool is_complete;
  bool has_values;         /* They have been initialized, loaded or inherited. Until then their memory means nothing. */
  bool is_inconsistent;    /* A failure has left the parameters partly updated. Only loading them all clears this. */
  const char *activations; /* Null unless they make an integer model; see nntc_integer_setup_text. */

  /* These apply to each parameter as it is declared. */
  const struct nntc_parameters *overrides; /* Decides what is frozen and what has adapters. It may be null. */
  nntc_name_index replaced; /* Weights that no longer have the values, and so not the dtype, of the model's own file. */
  nntc_format frozen_format; /* It may be absent. */
  double max_gradient_norm;  /* If it is not 0, it replaces the parameter's own. */
  bool adapters_start_as_nntrainer;
  bool is_provisional; /* It only serves to inspect a module, and more may be frozen in the real table. */
} nntc_parameters;

static inline nntc_status nntc_check_consistent(const nntc_parameters *parameters) {
  if (!parameters->is_inconsistent) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "an earlier failure left the weights half changed; load weights or a checkpoint");
}

/* One program's view of the table: values.items[i] is parameter i as the step finds it. */
typedef struct {
  nntc_parameters *table;
  nntc_value_list values;
} nntc_parameter_scope;

/* Returns whether a value's parameter is frozen. A front end checks this before it updates a statistic. */
static inline bool nntc_value_is_frozen(const nntc_graph *g, const nntc_parameter_scope *scope, nntc_value value) {
  return !value || scope->table->list.items[g->values.items[value].parameter].frozen;
}

/* The parameter's name becomes "<prefix>.<spec.name>", or without a prefix the spec's alone. Its tensor follows from
 * the spec unless it is given. The table copies the spec and the storage. Declaring a name again gives the same value.
 */
nntc_value nntc_declare_parameter(nntc_graph *g, nntc_parameter_scope *scope, const char *prefix,
                                  nntc_parameter parameter);

/* Initializes parameters whose memory has been allocated. */
nntc_status nntc_initialize_parameters(const nntc_parameters *parameters);
nntc_status nntc_initialize_parameter(const nntc_parameter *parameter, uint64_t seed, nntc_workspace *workspace);

#endif
