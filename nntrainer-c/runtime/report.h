/* A compiled model as the public API describes it. */
#ifndef NNTC_RUNTIME_REPORT_H
#define NNTC_RUNTIME_REPORT_H

#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/schedule/program.h"

typedef struct {
  nntc_plan_info plan;
  NNTC_LIST(nntc_layer_info) layers;
  NNTC_LIST(nntc_buffer_info) buffers;
  nntc_ports ports[NNTC_PORT_OUTPUT + 1];
  int64_t labeled_samples; /* Of the last batch. Its loss is the mean over them. */
} nntc_report;

/* Fills in the layers and the ports, from the plain draft of the model's main program. */
nntc_status nntc_report_model(nntc_report *report, const nntc_blueprint *blueprint, const nntc_program *draft,
                              nntc_region *region);

/* Fills in the buffers, which live as long as that program, and the plan but for its sizes, which it is given.
 * There are no offsets if the state is paged. */
nntc_status nntc_report_program(nntc_report *report, const nntc_blueprint *blueprint, nntc_program *program,
                                const size_t *state_offsets);

#endif
