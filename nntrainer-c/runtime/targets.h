/* A regression with standardized targets computes in standard deviations, but takes and gives the data's own units. */
#ifndef NNTC_RUNTIME_TARGETS_H
#define NNTC_RUNTIME_TARGETS_H

#include "nntrainer-c/params/schema.h"
#include "nntrainer-c/runtime/execute.h"

/* Standardizes the labels of a program that is about to run. */
void nntc_standardize_targets(const nntc_schema *schema, const nntc_program *program);

/* Converts the results of a program that has just run: its first output, its first label and its loss. */
void nntc_restore_target_units(const nntc_schema *schema, const nntc_program *program);

#endif
