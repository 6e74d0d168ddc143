/* Each command is in the file of its name, and returns an exit status. */
#ifndef NNTC_COMMAND_COMMANDS_H
#define NNTC_COMMAND_COMMANDS_H

#include "options.h"
#include "print.h"
#include "svg.h"

int run_train(const arguments *args);
int run_eval(const arguments *args);
int run_predict(const arguments *args);
int run_plan(const arguments *args);
int run_bench(const arguments *args);
int run_quantize(const arguments *args);
int run_inspect(const arguments *args);

typedef struct {
  nntc_context *context;
  nntc_model *model;
} opened_model;

/* Reads the INI file and applies the options. Close it even after a failure. */
nntc_status open_model(const arguments *args, opened_model *opened);
nntc_status compile_and_load(const arguments *args, nntc_model *model, nntc_mode mode, values weights);
void close_model(opened_model *opened);

/* Calls `use` on the compiled model, with the weights of --load. */
int with_model(const arguments *args, nntc_mode mode, int (*use)(const arguments *args, nntc_model *model));

/* [test_set] if there is one, else [valid_set]. */
nntc_split held_out_split(const nntc_model *model);

uint32_t save_flags(const arguments *args);

/* Returns the exit status that saving would give for a bad path or dtype. */
int check_save(nntc_model *model, const char *path, const char *dtype);

size_t port_count(const nntc_model *model, nntc_port_kind kind);

/* The pool, its parts and what it runs on, in one line. */
void print_pool_summary(FILE *stream, const nntc_plan_info *plan);

/* The median time to predict a batch of synthetic samples. */
nntc_status time_inference(nntc_model *model, double seconds, double *milliseconds);

/* What the plan does to save memory, beyond reusing it. */
phrase savings_phrase(const nntc_plan_info *plan);
json_t *savings_json(const nntc_plan_info *plan);

int show_curve(const arguments *args, nntc_model *model);
void draw_plan(FILE *out, const void *model);

#endif
