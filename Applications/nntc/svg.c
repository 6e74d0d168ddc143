#include <errno.h>
#include <string.h>

#include "commands.h"

void begin_svg(FILE *out, int width, int height) {
  fprintf(out,
          "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' font-family='sans-serif' "
          "font-size='12'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
          width, height, width, height);
}

int write_svg(const char *path, void (*draw)(FILE *out, const void *subject), const void *subject) {
  FILE *out = fopen(path, "w");
  if (out) draw(out, subject);
  const bool drawn = out && !ferror(out);
  if (out && fclose(out) == 0 && drawn) return EXIT_DONE;
  note("%s: cannot write: %s", path, strerror(errno));
  return EXIT_FAILED;
}
