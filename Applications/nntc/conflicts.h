/* Options that exclude each other, above all those that would have one file replace another. */
#ifndef NNTC_COMMAND_CONFLICTS_H
#define NNTC_COMMAND_CONFLICTS_H

#include "options.h"

/* Returns an exit status, having explained any mistake. */
int check_conflicts(const arguments *args);

/* Whether the path is one of the others, or another name for one. */
bool is_among(const char *path, const char *const *others, size_t count);

#endif
