#include "nntrainer-c/data/folder.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

/* A few links to folders can multiply into any number of files. */
enum { MAX_DEPTH = 16, MAX_LINKS = 30000, MAX_FILES = 10000000 };

typedef NNTC_LIST(const char *) name_list;

typedef struct {
  nntc_dataset *dataset;
  const nntc_media_type *kind;
  nntc_file_visitor *visit;
  size_t links, found, skipped;
  const char *first_skipped;
  char path[PATH_MAX]; /* The file or folder that is being visited. */
} search;

bool nntc_is_folder(const char *path) {
  struct stat info;
  return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Matches hidden files, and those that file managers, archivers and network drives create. */
static bool is_hidden(const char *name) {
  static const char *const names[] = {"Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir", "Icon\r"};
  bool hidden = name[0] == '.';
  for (size_t i = 0; i < NNTC_COUNT(names); i++) hidden |= nntc_same_name(name, names[i]);
  return hidden;
}

bool nntc_is_named_as(const nntc_media_type *kind, const char *path) {
  bool named = false;
  for (size_t i = 0; kind->endings[i]; i++) named |= nntc_ends_with(path, kind->endings[i]);
  return named;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static nntc_status read_entries(DIR *folder, const char *path, nntc_region *region, name_list *names) {
  for (;;) {
    errno = 0;
    const struct dirent *entry = readdir(folder);
    if (!entry) return errno ? NNTC_FAIL_SYSTEM("%s: cannot read", path) : NNTC_OK;
    if (is_hidden(entry->d_name)) continue;
    const char *name = nntc_region_text(region, entry->d_name, strlen(entry->d_name));
    if (!name) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(region, names, name));
  }
}

static nntc_status list_folder(const char *path, nntc_region *region, name_list *names) {
  DIR *folder = opendir(path);
  if (!folder) return NNTC_FAIL_SYSTEM("%s: cannot open", path);
  const nntc_status status = read_entries(folder, path, region, names);
  closedir(folder);
  if (names->count) qsort((void *)names->items, names->count, sizeof *names->items, compare_names);
  return status;
}

static nntc_status visit_file(search *s) {
  bool is_of_kind;
  NNTC_TRY_IN(s->kind->recognize(s->path, &is_of_kind), "%s", s->path);
  if (is_of_kind && s->found++ == MAX_FILES) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: too many %s: the limit is %d", s->path, s->kind->plural, MAX_FILES);
  }
  if (is_of_kind) return s->visit(s->dataset, s->path);
  if (nntc_is_named_as(s->kind, s->path)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: despite its name, it is not %s", s->path, s->kind->description);
  }
  if (!s->skipped++) s->first_skipped = nntc_region_text(&s->dataset->region, s->path, strlen(s->path));
  return s->first_skipped ? NNTC_OK : NNTC_NO_MEMORY;
}

/* Puts a name behind the first `length` bytes of the path. */
static nntc_status set_path(search *s, size_t length, const char *name) {
  const char *separator = length && s->path[length - 1] != '/' ? "/" : "";
  const size_t room = sizeof s->path - length;
  if ((size_t)snprintf(s->path + length, room, "%s%s", separator, name) < room) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "a path is too long: %s", s->path);
}

static nntc_status visit_path(search *s, int depth) { /* NOLINT(misc-no-recursion) */
  if (!nntc_is_folder(s->path)) return visit_file(s);
  if (depth > MAX_DEPTH) {
    return NNTC_FAIL(NNTC_BAD_DATA, "folders nest more than %d deep, or in a loop: %s", MAX_DEPTH, s->path);
  }
  struct stat info;
  if (lstat(s->path, &info) == 0 && S_ISLNK(info.st_mode) && s->links++ == MAX_LINKS) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: too many links to folders: the limit is %d", s->path, MAX_LINKS);
  }
  nntc_region work = {.context = s->dataset->region.context};
  name_list names = {0};
  const size_t length = strlen(s->path);
  nntc_status status = list_folder(s->path, &work, &names);
  for (size_t i = 0; i < names.count && status == NNTC_OK; i++) {
    status = set_path(s, length, names.items[i]);
    if (status != NNTC_OK) break;
    status = visit_path(s, depth + 1);
  }
  nntc_region_release(&work);
  return status;
}

nntc_status nntc_visit_files(nntc_dataset *dataset, const nntc_media_type *kind, nntc_file_visitor *visit) {
  search s = {dataset, kind, visit};
  NNTC_TRY(set_path(&s, 0, dataset->source.input_paths[0]));
  NNTC_TRY(visit_path(&s, 0));
  if (s.skipped) {
    nntc_warn(dataset->region.context, "skipped %s, which is not %s (such files in all: %zu)", s.first_skipped,
              kind->description, s.skipped);
  }
  return NNTC_OK;
}

nntc_status nntc_require_one_class(const nntc_data_source *source, const char *sample) {
  if (!source->label_ports.count) return NNTC_OK;
  const nntc_port_info *label = &source->label_ports.items->info;
  const bool has_indices = nntc_port_has_class_indices(source->label_ports.items);
  if (label->elements == (has_indices ? 1 : nntc_shape_last(&label->shape))) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s has one class, but layer '%s' takes labels of shape %s", sample, label->layer,
                   nntc_shape_format(&label->shape).text);
}

nntc_status nntc_add_folder_class(nntc_classes *classes, nntc_dataset *dataset, const nntc_media_type *kind,
                                  const char *path, int64_t *seen_index) {
  const char *root = dataset->source.input_paths[0];
  const size_t root_length = strlen(root) + !nntc_ends_with(root, "/");
  const char *end = strlen(path) > root_length ? strchr(path + root_length, '/') : NULL;
  if (!end) return NNTC_FAIL(NNTC_BAD_DATA, "%s has no class: give each class a subfolder of %s", path, kind->plural);
  char name[NNTC_MESSAGE_BYTES];
  (void)snprintf(name, sizeof name, "%.*s", (int)(end - path - (ptrdiff_t)root_length), path + root_length);
  NNTC_TRY_IN(nntc_classes_add(classes, dataset, name, seen_index), "%s", root);
  return NNTC_OK;
}

nntc_status nntc_number_folder_classes(nntc_classes *classes, nntc_dataset *dataset) {
  const char *root = dataset->source.input_paths[0];
  NNTC_TRY_IN(nntc_classes_assign_indices(classes, dataset), "%s", root);
  for (size_t i = 0; i < classes->seen.count; i++) {
    if (!nntc_same_name(classes->seen.items[i].name, "train")) continue;
    nntc_warn(dataset->region.context, "%s: the subfolder 'train' is treated as a class", root);
  }
  dataset->has_classes = true;
  return NNTC_OK;
}
