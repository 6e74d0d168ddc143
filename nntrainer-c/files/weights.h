/* Moving a model's weights to and from files, by name. */
#ifndef NNTC_FILES_WEIGHTS_H
#define NNTC_FILES_WEIGHTS_H

#include "layers/variable.h"

/* Nothing changes until every file has been read through and found sound. */
nntc_status nntc_weights_load(const nntc_context *context, const nntc_variables *variables, const char *const *paths,
                              size_t path_count, bool partial);

nntc_status nntc_weights_save(const nntc_context *context, const nntc_variables *variables, const char *path,
                              bool trained_only);

/* Fails now as a save to that path would later, but leaves nothing behind. */
nntc_status nntc_weights_check_destination(const char *path);

#endif
