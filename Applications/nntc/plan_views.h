/* Showing what compiling has decided. */
#ifndef NNTC_COMMAND_PLAN_VIEWS_H
#define NNTC_COMMAND_PLAN_VIEWS_H

#include "options.h"
#include "print.h"

/* The pool, its parts and what it runs on, in one line. */
void print_pool_summary(FILE *stream, const nntc_plan_info *plan);

/* What the plan does to save memory, beyond reusing it. */
phrase savings_phrase(const nntc_plan_info *plan);
json_t *savings_json(const nntc_plan_info *plan, const char *description);

int show_curve(const arguments *args, nntc_model *model);
void draw_plan(FILE *out, const void *model);

#endif
