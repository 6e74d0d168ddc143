/* From the command line to a compiled model. */
#ifndef NNTC_COMMAND_OPENED_MODEL_H
#define NNTC_COMMAND_OPENED_MODEL_H

#include <nntc/nntc.h>
#include "options.h"

typedef struct {
  nntc_context *context;
  nntc_model *model;
  bool has_own_loss; /* Its file has that key. */
} opened_model;

/* Reads the model's file and applies the options. Close it even after a failure. */
nntc_status open_model(const arguments *args, opened_model *opened);
/* Compiles for those weights, and gives up a default of the command that the model does not take. */
nntc_status compile_model(const arguments *args, nntc_model *model, nntc_mode mode, values weights);
nntc_status compile_and_load(const arguments *args, nntc_model *model, nntc_mode mode, values weights);

/* Whether the model imports no network. It is false for one that cannot be read, which the command then reports. */
bool lacks_own_weights(const arguments *args);

void close_model(opened_model *opened);

/* Silences the warnings of a model that is only timed on synthetic samples. */
void mute_warnings(const opened_model *opened);

/* Calls `use` on the compiled model, with the weights of --load. */
int with_model(const arguments *args, nntc_mode mode, int (*use)(const arguments *args, nntc_model *model));

/* [test_set] if there is one, else [valid_set]. */
nntc_split held_out_split(const nntc_model *model);

/* Whether there is a [train_set], other than one that waits for an application's samples. */
bool has_training_files(const nntc_model *model);

bool exports_bundle(const arguments *args);
uint32_t save_flags(const arguments *args);

/* Returns the exit status that --save would end in, if its path, dtype or flags do not suit the model. */
int check_save(const arguments *args, nntc_model *model);

/* Whether a table would be too long for a screen, unless it groups the layers of an imported network. */
bool is_summarized(const arguments *args, const nntc_model *model);

size_t port_count(const nntc_model *model, nntc_port_kind kind);

#endif
