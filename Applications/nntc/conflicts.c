#include "conflicts.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "print.h"

static bool is_same_file(const char *first, const char *second) {
  struct stat a, b;
  return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Returns the name within the folder. */
static const char *split_path(const char *path, char folder[PATH_MAX]) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  snprintf(folder, PATH_MAX, "%.*s.", (int)(name - path), path);
  return name;
}

bool is_among(const char *path, const char *const *others, size_t count) {
  char folder[PATH_MAX], other_folder[PATH_MAX];
  const char *name = split_path(path, folder);
  for (size_t i = 0; i < count; i++) {
    if (strcmp(path, others[i]) == 0 || is_same_file(path, others[i])) return true;
    if (strcmp(name, split_path(others[i], other_folder)) == 0 && is_same_file(folder, other_folder)) return true;
  }
  return false;
}

/* Whether the file that one option writes is any of those of another. */
static bool overwrites(const arguments *args, option writer, option other) {
  const char *path = option_text(args, writer);
  return path && is_among(path, args->of[other].items, args->of[other].count);
}

static int check_outputs_are_apart(const arguments *args) {
  static const option pairs[][2] = {{OPTION_HISTORY, OPTION_SVG},
                                    {OPTION_HISTORY, OPTION_SAVE},
                                    {OPTION_HISTORY, OPTION_CHECKPOINT},
                                    {OPTION_SVG, OPTION_SAVE},
                                    {OPTION_SVG, OPTION_CHECKPOINT}, {OPTION_CHECKPOINT, OPTION_SAVE}};
  for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
    if (!overwrites(args, pairs[i][0], pairs[i][1])) continue;
    return complain("%s and %s name the same file", option_name(pairs[i][0]), option_name(pairs[i][1])), EXIT_USAGE;
  }
  return EXIT_DONE;
}

int check_conflicts(const arguments *args) {
  if (has_option(args, OPTION_ACTIVATIONS) && has_option(args, OPTION_MERGE_LORA)) {
    return complain("--merge-lora changes the model, so do that first, and --activations on its result"), EXIT_USAGE;
  }
  return check_outputs_are_apart(args);
}
