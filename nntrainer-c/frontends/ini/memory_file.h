/* A file in memory that has a path, since iniparser 4.1 reads only paths. */
#ifndef NNTC_FRONTENDS_INI_MEMORY_FILE_H
#define NNTC_FRONTENDS_INI_MEMORY_FILE_H

#include "base/io.h"

typedef struct {
  int fd; /* -1 where the system offers no such file, as on Android and iOS. */
  char path[32];
} nntc_memory_file;

void nntc_memory_file_open(nntc_memory_file *memory_file);

/* Replaces the contents. */
nntc_status nntc_memory_file_write(nntc_memory_file *memory_file, const char *text, size_t bytes);

#endif
