#ifndef NNTC_COMMAND_SVG_H
#define NNTC_COMMAND_SVG_H

#include <stdio.h>

/* The opening tag and a white ground. */
void begin_svg(FILE *out, int width, int height);

/* Returns an exit status. */
int write_svg(const char *path, void (*draw)(FILE *out, const void *subject), const void *subject);

#endif
