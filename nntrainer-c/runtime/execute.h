/* Binds a program to memory and runs it. Nothing here allocates. */
#ifndef NNTC_RUNTIME_EXECUTE_H
#define NNTC_RUNTIME_EXECUTE_H

#include "nntc/run.h"
#include "nntrainer-c/schedule/program.h"

/* Points every value at its memory. The parameters must have memory already, and bound_file must be set. */
void nntc_program_bind(nntc_program *program, const nntc_parameters *parameters, unsigned char *arena);

/* Returns the call for an op of a bound program, with its operands looked up. */
nntc_call nntc_program_call(const nntc_program *program, size_t index);

static inline float *nntc_program_floats(const nntc_program *program, nntc_value value) {
  return nntc_floats(nntc_tensor_of(&program->graph, value));
}

static inline const nntc_tensor *nntc_program_result_tensor(const nntc_program *program, size_t index) {
  return nntc_tensor_of(&program->graph, program->graph.results.items[index]);
}

static inline const float *nntc_program_result(const nntc_program *program, size_t index) {
  return nntc_floats(nntc_program_result_tensor(program, index));
}

/* Sees the program just before that op runs. Returning false ends the run there. */
typedef bool nntc_before_op_fn(void *self, size_t index);

/* What happens around each op. */
typedef struct {
  bool poison; /* For tests: each buffer is filled with NaN after its last use, so that a wrong live range shows. */
  nntc_op_fn on_op;
  void *user_data;
  const bool *is_stopped;       /* May be null. Once it is true, no callback is made and no program starts. */
  nntc_before_op_fn *before_op; /* May be null. It takes the user data too. */
} nntc_hooks;

static inline bool nntc_hooks_are_stopped(nntc_hooks hooks) { return hooks.is_stopped && *hooks.is_stopped; }

nntc_status nntc_program_run(nntc_program *program, const nntc_step *step, nntc_hooks hooks);

#endif
