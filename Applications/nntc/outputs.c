#include "outputs.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "options.h"
#include "print.h"

int fail_to_write(const char *path) { return note("%s: cannot write: %s", path, strerror(errno)), EXIT_FAILED; }

int check_replaceable(const char *path, const char *start) {
  char found[80] = "";
  struct stat info;
  if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !info.st_size) return EXIT_DONE;
  FILE *file = fopen(path, "r");
  if (!file) return fail_to_write(path);
  const bool is_ours = fgets(found, sizeof found, file) && strncmp(found, start, strlen(start) - 1) == 0;
  fclose(file);
  return is_ours ? EXIT_DONE : (complain("%s holds something else, and is not replaced", path), EXIT_FAILED);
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

/* A new file that is to replace a plain one. It is null for a link, a pipe or a device, or if there can be none. */
static FILE *open_draft(const char *path, char draft[PATH_MAX]) {
  struct stat info;
  errno = 0;
  const bool exists = lstat(path, &info) == 0;
  if (exists && (!S_ISREG(info.st_mode) || access(path, W_OK) != 0)) return NULL;
  FILE *out = snprintf(draft, PATH_MAX, "%s.%ld", path, (long)getpid()) < PATH_MAX ? fopen(draft, "wx") : NULL;
  if (out && exists) fchmod(fileno(out), info.st_mode & 0777);
  return out;
}

int write_svg(const char *path, void (*draw)(FILE *out, const void *subject), const void *subject) {
  char draft[PATH_MAX];
  if (check_replaceable(path, SVG_START)) return EXIT_FAILED;
  FILE *out = open_draft(path, draft);
  const bool is_draft = out;
  if (!out && (errno == ENOSPC || !(out = fopen(path, "w")))) return fail_to_write(path);
  draw(out, subject);
  int status = close_output(out, path);
  if (is_draft && status == EXIT_DONE && rename(draft, path) != 0) status = fail_to_write(path);
  if (is_draft && status != EXIT_DONE) unlink(draft);
  return status;
}
