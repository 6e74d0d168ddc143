/* What other commands and the plots share with nntc plan. */
#ifndef NNTC_COMMAND_PLAN_VIEWS_H
#define NNTC_COMMAND_PLAN_VIEWS_H

#include "print.h"

/* Prints the pool, its parts and what it runs on. */
void print_pool_summary(FILE *stream, const nntc_plan_info *plan);

enum { MAX_CURVE_POINTS = 48 };

/* The trade-off of memory against time: the plans for ever smaller budgets, down to the minimum. */
typedef struct {
  nntc_plan_info plans[MAX_CURVE_POINTS];
  short_text
      savings[MAX_CURVE_POINTS]; /* These are copies, since a plan's strings are freed when the budget changes. */
  size_t budgets[MAX_CURVE_POINTS];
  int count;
} budget_curve;

/* These draw SVG for write_svg: a model's buffers, and a budget_curve. */
void draw_plan(FILE *out, const void *model);
void draw_curve(FILE *out, const void *subject);

#endif
