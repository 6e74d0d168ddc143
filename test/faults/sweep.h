/* Runs a scenario again and again, each time with the next of its allocations or file calls failing.
 *
 * The step that meets the failure either succeeds, or gives an error that names the cause and leaves the files and the
 * weights as they were. It is then taken again. In the end the weights, the files and all else that was recorded are
 * those of an unbroken run, bit for bit, and nothing has leaked. Only where the weights were half changed may the model
 * refuse; then it must refuse everything, until the scenario starts over on it by loading. */
#ifndef NNTC_TEST_FAULTS_SWEEP_H
#define NNTC_TEST_FAULTS_SWEEP_H

#include "../support/cases.h"

typedef struct {
  void (*run)(nntc_model *model);
  const char *changes; /* To files/model.ini. Without any, the scenario gets no model. */
  nntc_mode mode;
  bool compiling_fails_too;
  bool spares_regions; /* Only whole blocks fail, where the pieces would take too long. */
  bool tears;          /* Some failure must leave the model refusing for good. */
} scenario;

/* The working folder holds a copy of files/, and these, which have old contents. */
#define OUTPUT "a.safetensors"
#define SECOND_OUTPUT "b" /* A link to another file. */
#define THIRD_OUTPUT "c"
#define BIN_OUTPUT "d.bin"
#define NEW_OUTPUT "d.ini" /* It is absent. */

/* Call it first. */
void fill_folder(void);

nntc_model *compiled(const char *changes, nntc_mode mode);
void sweep(scenario s);

/* Counts a result. */
void record_result(const void *bytes, size_t size);

typedef enum {
  ALL_OR_NOTHING,
  IN_STAGES, /* A failure may leave weights and whole files from any point on the way. */
  REFUSED,   /* It fails even where the system does not. */
} step_kind;

typedef enum { DONE, AGAIN, INCONSISTENT } step_outcome;

void begin_step(void);
step_outcome end_step(int status, step_kind kind, const char *text);

#define TAKE(kind, call)                                                          \
  for (step_outcome outcome = AGAIN; outcome == AGAIN;) {                         \
    begin_step();                                                                 \
    if ((outcome = end_step((int)(call), (kind), #call)) == INCONSISTENT) return; \
  }
#define STEP(call) TAKE(ALL_OR_NOTHING, call)

#endif
