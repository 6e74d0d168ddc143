/* The files that the command writes itself. Each function with a result returns an exit status. */
#ifndef NNTC_COMMAND_OUTPUTS_H
#define NNTC_COMMAND_OUTPUTS_H

#include <nntc/nntc.h>
#include <stdio.h>

#define SVG_START "<svg "

/* Prints the error that errno holds. */
int fail_to_write(const char *path);

/* Whether it is a pipe, a terminal or the like, which is written directly since it holds nothing to lose. */
bool is_stream(const char *path);

/* Fails unless the path is a stream, or the library would let a report with that signature be saved there. */
int check_report(nntc_model *model, const char *path, const char *signature);

/* Closes the file, which may be null, and reports any failed write. */
int close_output(FILE *file, const char *path);

/* Writes the opening tag and a white background. */
void begin_svg(FILE *out, int width, int height);

int write_svg(nntc_model *model, const char *path, void (*draw)(FILE *out, const void *subject), const void *subject);

#endif
