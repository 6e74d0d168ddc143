/* A file in memory that has a path, since iniparser 4.1 reads only paths. */
#ifndef NNTC_FRONTENDS_INI_RELAY_H
#define NNTC_FRONTENDS_INI_RELAY_H

#include "base/io.h"

typedef struct {
  int fd; /* -1 where the system offers no such file, as on Android and iOS. */
  char path[32];
} nntc_relay;

void nntc_relay_open(nntc_relay *relay);

/* Replaces the contents. */
nntc_status nntc_relay_write(nntc_relay *relay, const char *text, size_t bytes);

#endif
