/* Shapes in which some sizes are free. */
#ifndef NNTC_FRONTENDS_INI_SHAPE_PATTERNS_H
#define NNTC_FRONTENDS_INI_SHAPE_PATTERNS_H

#include "graph/module.h"

/* Gives a sample the rank of a pattern, whose negative sizes are free, by adding or dropping axes of size 1. Returns
 * false if it does not fit. */
bool nntc_fit_sample(const nntc_shape *sample, const nntc_shape *pattern, nntc_shape *fitted);

/* A pattern for messages, such as 3:any:any. */
nntc_port_shape_text nntc_format_pattern(const nntc_shape *pattern);

#endif
