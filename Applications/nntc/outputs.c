#include "outputs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "options.h"
#include "print.h"

int fail_to_write(const char *path) {
  print_message("%s: cannot write: %s", path, strerror(errno));
  return EXIT_FAILED;
}

bool is_stream(const char *path) {
  struct stat info;
  return stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
}

int check_report(nntc_model *model, const char *path, const char *signature) {
  return is_stream(path) ? EXIT_DONE : exit_status(nntc_model_save_report(model, path, signature, NULL));
}

int close_output(FILE *file, const char *path) {
  const bool is_whole = !file || !ferror(file);
  return (!file || fclose(file) == 0) && is_whole ? EXIT_DONE : fail_to_write(path);
}

void begin_svg(FILE *out, int width, int height) {
  fprintf(out,
          "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' font-family='sans-serif' "
          "font-size='12'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
          width, height, width, height);
}

int write_svg(nntc_model *model, const char *path, void (*draw)(FILE *out, const void *subject), const void *subject) {
  char *text = NULL;
  size_t length;
  const bool is_direct = is_stream(path);
  FILE *out = is_direct ? fopen(path, "w") : open_memstream(&text, &length);
  if (!out) return fail_to_write(path);
  draw(out, subject);
  int status = close_output(out, path);
  if (status == EXIT_DONE && !is_direct) status = exit_status(nntc_model_save_report(model, path, SVG_START, text));
  free(text);
  return status;
}
