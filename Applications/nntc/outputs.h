/* The files that the command writes itself. Each function with a result returns an exit status. */
#ifndef NNTC_COMMAND_OUTPUTS_H
#define NNTC_COMMAND_OUTPUTS_H

#include <nntc/nntc.h>
#include <stdio.h>

#define SVG_START "<svg "

/* Complains of errno. */
int fail_to_write(const char *path);

/* Whether it is a pipe, a terminal or the like, which is written directly since it holds nothing to lose. */
bool is_stream(const char *path);

/* Fails unless the path is a stream, or the library would let a report that starts so be saved there. */
int check_report(nntc_model *model, const char *path, const char *signature);

/* The file may be null. */
int close_output(FILE *file, const char *path);

/* The opening tag and a white ground. */
void begin_svg(FILE *out, int width, int height);

int write_svg(nntc_model *model, const char *path, void (*draw)(FILE *out, const void *subject), const void *subject);

#endif
