/* Hands text in memory to iniparser. From version 4.2 it reads a stream. Version 4.1 reads only paths, so there the
 * text goes through a file in memory and /proc/self/fd. */
#ifndef NNTC_FRONTENDS_INI_TEXT_LOADER_H
#define NNTC_FRONTENDS_INI_TEXT_LOADER_H

#ifdef NNTC_INIPARSER_IN_FOLDER
#include <iniparser/iniparser.h>
#else
#include <iniparser.h>
#endif

#include <stdbool.h>

#include "base/io.h"

typedef struct {
  bool is_usable; /* False with 4.1 where the system offers no such file, or forbids opening it. */
  int fd;
  char path[32];
} nntc_text_loader;

void nntc_text_loader_open(nntc_text_loader *loader);
void nntc_text_loader_close(nntc_text_loader *loader);

/* Where iniparser itself fails, this succeeds with a null dictionary, and errno is as iniparser left it. */
nntc_status nntc_text_loader_parse(nntc_text_loader *loader, char *text, size_t bytes, dictionary **parsed);

#endif
