/* Gives a text a path, since iniparser 4.1 reads nothing else. */
#ifndef NNTC_CONFIG_RELAY_H
#define NNTC_CONFIG_RELAY_H

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct {
  int fd; /* Start it at -1. */
  bool is_on_disk;
  char path[PATH_MAX];
} nntc_relay;

/* A file in memory where /proc/self/fd can name one. Elsewhere, as on iOS, it is a temporary file. */
nntc_status nntc_relay_open(nntc_relay *relay);

/* Replaces the text. */
nntc_status nntc_relay_write(nntc_relay *relay, const char *text, size_t bytes);

void nntc_relay_close(nntc_relay *relay);

#endif
