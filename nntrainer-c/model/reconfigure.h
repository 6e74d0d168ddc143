/* The one way to change how a compiled model runs: a new session over the same store. */
#ifndef NNTC_MODEL_RECONFIGURE_H
#define NNTC_MODEL_RECONFIGURE_H

#include "nntrainer-c/model/model.h"

/* What is null or false stays as it is. */
typedef struct {
  const int64_t *memory_budget;
  const nntc_formulas *formulas;
  const int64_t *threads; /* As [Model] threads gives them. */
  bool separates_convs;   /* As in nntc_device. */

  /* With any of these the store gets a new table of parameters, which the caller fills by loading or inheriting. */
  const nntc_document *document;
  const nntc_integer_setup *integer;
  const nntc_paths *files; /* They are open, and about to replace weights of the model's own file. */
  bool for_inference;
} nntc_change;

/* What a change has replaced. The parts that it left alone are zeros. */
typedef struct {
  nntc_description description;
  nntc_formulas formulas;
  nntc_session session;
  nntc_state state;
  bool can_move_state; /* A new document has left the parameters as they were, so they need no copy. */
} nntc_previous_configuration;

/* A change is a transaction. Beginning compiles the new session and makes it the model's; if that fails, nothing has
 * changed. Otherwise the caller commits or rolls back, neither of which can fail. Transactions may nest. */
nntc_status nntc_reconfigure_begin(nntc_compiled_model *model, nntc_change change,
                                   nntc_previous_configuration *previous);
void nntc_reconfigure_commit(nntc_previous_configuration *previous);
void nntc_reconfigure_rollback(nntc_compiled_model *model, nntc_previous_configuration *previous);

/* Commits if the status is NNTC_OK, and otherwise rolls back. Returns the status. */
nntc_status nntc_reconfigure_end(nntc_compiled_model *model, nntc_previous_configuration *previous, nntc_status status);

/* Begins and commits. */
nntc_status nntc_reconfigure(nntc_compiled_model *model, nntc_change change);

/* Fills the new table of parameters from the previous one. After a change of the document, the caller must commit if
 * this succeeds. */
nntc_status nntc_inherit_parameters(nntc_compiled_model *model, nntc_previous_configuration *previous,
                                    bool with_optimizer);

#endif
