/* From layers and an optimizer to ops. A failure is left in the graph, whose `layer` then names the culprit. */
#ifndef NNTC_FRONTENDS_INI_LOWER_H
#define NNTC_FRONTENDS_INI_LOWER_H

#include "nntrainer-c/schedule/program.h"

/* Emits the forward pass and sets the graph's results. Returns the total loss, which is absent when predicting. */
nntc_value nntc_lower_network(nntc_program *program, const nntc_blueprint *blueprint, nntc_parameter_scope *parameters);

/* Its part for one node, whose builder has its inputs. Returns the outputs. */
nntc_value_list nntc_lower_layer(nntc_builder *b, const nntc_node *node);

/* Emits the backward pass, clipping and an update for each trained weight. */
void nntc_lower_updates(nntc_graph *g, nntc_value loss, const nntc_optimizer *optimizer,
                        nntc_parameter_scope *parameters);

#endif
