/* Each command is in the file of its name, and returns an exit status. */
#ifndef NNTC_COMMAND_COMMANDS_H
#define NNTC_COMMAND_COMMANDS_H

#include "options.h"
#include "print.h"

int run_train(const arguments *args);
int run_eval(const arguments *args);
int run_predict(const arguments *args);
int run_plan(const arguments *args);
int run_bench(const arguments *args);
int run_inspect(const arguments *args);

/* Reads the INI file, applies the options, compiles, loads any weights, and then calls `use`. */
int with_model(const arguments *args, nntc_mode mode, int (*use)(const arguments *args, nntc_model *model));

size_t port_count(const nntc_model *model, nntc_port_kind kind);

/* The pool, its parts and what it runs on, in one line. */
void print_pool_summary(FILE *stream, const nntc_plan_info *plan);

int write_plan_svg(const nntc_model *model, const char *path);

#endif
