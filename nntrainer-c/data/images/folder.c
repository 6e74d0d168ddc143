#include "nntrainer-c/data/images/folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/data/images/image.h"

/* A few links to folders can multiply into any number of files. */
enum { MAX_DEPTH = 16, MAX_LINKS = 30000, MAX_IMAGES = 10000000 };

typedef NNTC_LIST(const char *) path_list;

typedef struct {
  nntc_region *region;
  nntc_image_files *found;
  size_t links, skipped;
  const char *first_skipped;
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

static bool is_named_as_image(const char *path) {
  static const char *const endings[] = {".png", ".jpg", ".jpeg", ".bmp"};
  bool named = false;
  for (size_t i = 0; i < NNTC_COUNT(endings); i++) named |= nntc_ends_with(path, endings[i]);
  return named;
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static nntc_status read_entries(DIR *folder, const char *path, nntc_region *region, path_list *entries) {
  for (;;) {
    errno = 0;
    const struct dirent *entry = readdir(folder);
    if (!entry) return errno ? NNTC_FAIL_SYSTEM("%s: cannot read", path) : NNTC_OK;
    if (is_hidden(entry->d_name)) continue;
    const char *joined = nntc_region_join(region, path, nntc_ends_with(path, "/") ? "" : "/", entry->d_name);
    if (!joined) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(region, entries, joined));
  }
}

static nntc_status visit_file(search *s, const char *path) {
  bool is_image;
  NNTC_TRY(nntc_is_image(path, &is_image));
  if (is_image && s->found->count == MAX_IMAGES) {
    return NNTC_FAIL(NNTC_BAD_DATA, "too many images: the limit is %d", MAX_IMAGES);
  }
  if (is_image) return NNTC_APPEND(s->region, s->found, (nntc_image_file){path});
  if (is_named_as_image(path)) return NNTC_FAIL(NNTC_BAD_DATA, "despite its name, it is not a PNG, JPEG or BMP");
  if (!s->skipped++) s->first_skipped = path;
  return NNTC_OK;
}

static nntc_status visit(search *s, const char *path, int depth) { /* NOLINT(misc-no-recursion) */
  if (!nntc_is_folder(path)) {
    NNTC_TRY_IN(visit_file(s, path), "%s", path);
    return NNTC_OK;
  }
  if (depth > MAX_DEPTH) {
    return NNTC_FAIL(NNTC_BAD_DATA, "folders nest more than %d deep, or in a loop: %s", MAX_DEPTH, path);
  }
  struct stat info;
  if (lstat(path, &info) == 0 && S_ISLNK(info.st_mode) && s->links++ == MAX_LINKS) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: too many links to folders: the limit is %d", path, MAX_LINKS);
  }
  DIR *folder = opendir(path);
  if (!folder) return NNTC_FAIL_SYSTEM("%s: cannot open", path);
  path_list entries = {0};
  const nntc_status status = read_entries(folder, path, s->region, &entries);
  closedir(folder);
  NNTC_TRY(status);
  if (entries.count) qsort(entries.items, entries.count, sizeof *entries.items, compare_paths);
  for (size_t i = 0; i < entries.count; i++) NNTC_TRY(visit(s, entries.items[i], depth + 1));
  return NNTC_OK;
}

nntc_status nntc_find_images(const char *path, nntc_region *region, nntc_image_files *found) {
  search s = {region, found};
  NNTC_TRY(visit(&s, path, 0));
  if (s.skipped) {
    nntc_warn(region->context, "skipped %s, which is not a PNG, JPEG or BMP (such files in all: %zu)", s.first_skipped,
              s.skipped);
  }
  return NNTC_OK;
}
