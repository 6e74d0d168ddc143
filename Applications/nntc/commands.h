/* Each command is in the file of its name, and returns an exit status. */
#ifndef NNTC_COMMAND_COMMANDS_H
#define NNTC_COMMAND_COMMANDS_H

#include "opened_model.h"
#include "print.h"

int run_train(const arguments *args);
int run_eval(const arguments *args);
int run_predict(const arguments *args);
int run_generate(const arguments *args);
int run_plan(const arguments *args);
int run_bench(const arguments *args);
int run_quantize(const arguments *args);
int run_export(const arguments *args);
int run_inspect(const arguments *args);

/* From bench: the median time to predict a batch of synthetic samples. */
nntc_status time_inference(nntc_model *model, double seconds, double *milliseconds);

#endif
