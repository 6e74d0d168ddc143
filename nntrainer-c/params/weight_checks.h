/* What a load refuses or warns of, once its files are matched to the weights. */
#ifndef NNTC_PARAMS_WEIGHT_CHECKS_H
#define NNTC_PARAMS_WEIGHT_CHECKS_H

#include "nntrainer-c/params/weight_sources.h"

nntc_status nntc_check_nothing_dropped(nntc_weight_sources *s, const nntc_source_file *file,
                                       const nntc_parameters *parameters, bool partial);

/* Tensors that match nothing, beside weights that nothing matches, are more likely misnamed than left out. */
bool nntc_may_be_misnamed(const nntc_weight_sources *s);

nntc_status nntc_check_usable(const nntc_parameter *parameter, const nntc_weight_source *found);

/* A file that an earlier call applied must stay whole or be replaced whole. */
nntc_status nntc_check_earlier_files(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial);

/* Even a partial load takes both adapters of a matrix over that matrix, or neither. */
nntc_status nntc_check_adapters(nntc_weight_sources *s, const nntc_parameters *parameters);

nntc_status nntc_check_coverage(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial);

/* Names and shapes say nothing of activations, strides or layers without weights. */
void nntc_report_other_computation(const nntc_source_file *file, nntc_metadata ours, const nntc_context *context);

#endif
