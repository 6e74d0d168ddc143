/* The parameter store: all of a model that outlasts its sessions. */
#ifndef NNTC_PARAMS_STORE_H
#define NNTC_PARAMS_STORE_H

#include "graph/parameter.h"
#include "memory/pool.h"
#include "nntrainer-c/formats/known_files.h"
#include "nntrainer-c/params/schema.h"

/* The table of parameters (weights, running statistics and optimizer state) and their memory. The first session fills
 * the table. */
typedef struct {
  nntc_parameters parameters;
  size_t *offsets; /* By parameter. */
  size_t bytes;
  nntc_pool pool; /* It is empty until the parameters are first used. */

  int64_t steps;                 /* The optimizer's steps in this run. */
  int64_t *skipped_steps;        /* By parameter: the steps before it was unfrozen, which its moments have not seen. */
  nntc_training_summary summary; /* The steps and metrics behind the current weights, which files record. */
} nntc_state;

typedef struct {
  const nntc_context *context;
  nntc_context silent; /* The context without its log, for work that would repeat warnings. */
  nntc_state state;
  uint64_t generation; /* It changes whenever the parameters move, or may be written outside a step. */
  nntc_span external;  /* The application's block, which holds first the state and then the arena. */

  /* They differ only if the seed has changed during a run. An epoch keeps its order, and a run its held-out samples. */
  uint64_t seed, shuffle_seed, hold_out_seed;
  nntc_schema schema;               /* The preprocessing and the class names. */
  nntc_known_files known_files;     /* The files that were loaded or saved, so that no save destroys an input. */
  const struct nntc_bundle *bundle; /* The one that the model was read from, or null. */
  bool shares_weights;              /* Another store has had them too, so no session makes packed copies. */
  bool maps_pretrained;             /* The weights of the model's own file stay there where they can. */
  bool keeps_moving_averages;       /* Running statistics stay moving averages, and are never recomputed. */
  bool has_warned_of_input_range;   /* There has been a warning about inputs far from the schema's ranges. */
} nntc_store;

/* The store has no parameters yet. Sessions keep its address. */
nntc_status nntc_store_init(nntc_store *store, const nntc_context *context, uint64_t seed);
void nntc_store_release(nntc_store *store);

/* Gives the parameters their offsets, once the table is complete. */
nntc_status nntc_store_plan(nntc_store *store);

/* Moves the parameters to a swap file in that folder, or given null to memory. On first use it only allocates. */
nntc_status nntc_store_place(nntc_store *store, const char *swap_folder);

/* Gives a store whose memory is allocated its initial or pretrained values, unless it has values already. */
nntc_status nntc_store_initialize(nntc_store *store);

/* A parameter's data (its payload, without any quantization scales) is owned (in the pool), swapped (the pool is a swap
 * file) or mapped (in the file that it was loaded from). A mapped one keeps its place in the pool untouched, so that it
 * can return there without failing. */

/* Whether no program writes to the parameter. If the state is paged, the mapping must be of a file. */
bool nntc_store_can_map(const nntc_store *store, const nntc_parameter *parameter);

/* Makes that address within the mapping the parameter's payload. */
void nntc_store_map(nntc_store *store, nntc_parameter *parameter, nntc_mapping *mapping, void *payload);

/* Brings a mapped parameter back into the pool, as it must be before anything writes to it. */
void nntc_store_unmap(nntc_store *store, nntc_parameter *parameter, bool keeps_values);

/* Both zero the optimizer's state and its count of steps. After the second, earlier saves count as another run's. */
void nntc_store_zero_optimizer(nntc_store *store);
void nntc_store_reset_optimizer(nntc_store *store);

/* Sets the count of steps, of which no weight has missed any. */
void nntc_store_set_steps(nntc_store *store, int64_t steps);

/* Decides a run's dropout masks and order of samples. It follows from the seed and from the steps that the weights
 * took in earlier runs, so that no run repeats another's. */
uint64_t nntc_store_run_seed(const nntc_store *store, uint64_t seed);

/* A change of shapes or dtypes needs a new table. The first function moves the state out and leaves an empty one. The
 * caller then either releases the previous state or restores it. */
nntc_status nntc_store_detach(nntc_store *store, nntc_state *previous);
void nntc_store_restore(nntc_store *store, nntc_state *previous);
void nntc_state_release(nntc_state *state);

/* Moves a detached state to a temporary file. Null stands for $TMPDIR. */
nntc_status nntc_state_page_out(nntc_state *state, const char *folder);

/* Copies the parameters that the store has too, into a store whose memory is allocated. They may have another dtype
 * there, and more rows, which start as the mean of the others. The rest are initialized. */
nntc_status nntc_store_copy_from(nntc_store *store, const nntc_state *previous, bool with_optimizer);

/* Where the two tables have the same parameters in the same formats, the store can take over the previous state's
 * memory with no copy. That cannot be undone. */
bool nntc_store_has_layout_of(const nntc_store *store, const nntc_state *previous);
void nntc_store_move_from(nntc_store *store, nntc_state *previous);

#endif
