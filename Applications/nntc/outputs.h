/* The files that the command writes itself. Each function with a result returns an exit status. */
#ifndef NNTC_COMMAND_OUTPUTS_H
#define NNTC_COMMAND_OUTPUTS_H

#include <stdio.h>

#define SVG_START "<svg "

/* Complains of errno. */
int fail_to_write(const char *path);

/* Datasets are CSV files too, and any name can be mistyped. So a file is replaced only if it starts as ours does. */
int check_replaceable(const char *path, const char *start);

/* The file may be null. */
int close_output(FILE *file, const char *path);

/* The opening tag and a white ground. */
void begin_svg(FILE *out, int width, int height);

/* An earlier picture survives a full disk. */
int write_svg(const char *path, void (*draw)(FILE *out, const void *subject), const void *subject);

#endif
