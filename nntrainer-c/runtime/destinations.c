#include "nntrainer-c/runtime/destinations.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/data/array.h"
#include "nntrainer-c/files/io.h"

static const char holds_data[] = "it holds a dataset, not weights or predictions";

/* A raw data file has no header to know it by. A key may hold one path with commas in it, or a list. */
static nntc_status check_not_listed(const nntc_document *document, const char *text, const char *path,
                                    nntc_region *work) {
  nntc_texts listed = {0};
  if (!text) return NNTC_OK;
  const nntc_key list_key = {.parse = nntc_parse_texts_key};
  if (strchr(text, ',') && nntc_key_assign(&list_key, text, work, &listed) == NNTC_NO_MEMORY) return NNTC_NO_MEMORY;
  for (size_t i = 0; i <= listed.count; i++) {
    const char *data = nntc_resolve_path(document, i ? listed.items[i - 1] : text, true, work);
    NNTC_TRY(data ? nntc_check_distinct(data, path, holds_data) : NNTC_NO_MEMORY);
  }
  return NNTC_OK;
}

static nntc_status check_not_the_models(const nntc_settings *settings, const char *path) {
  const nntc_document *document = settings->document;
  if (document->file) NNTC_TRY(nntc_check_distinct(document->file, path, "it is the model's INI file"));
  nntc_context silent = *document->region.context; /* Opening the data gives the notices. */
  silent.log = NULL;
  nntc_region work = {.context = &silent};
  nntc_status status = NNTC_OK;
  for (const nntc_data_config *data = settings->data; status == NNTC_OK && data < settings->data + NNTC_SPLITS;
       data++) {
    status = check_not_listed(document, data->path, path, &work);
    if (status == NNTC_OK) status = check_not_listed(document, data->label_path, path, &work);
  }
  nntc_region_release(&work);
  return status;
}

/* The name alone would also refuse what we wrote under it: an array, or safetensors, which start with a length. */
static nntc_status check_not_text(const char *path) {
  static const char endings[][5] = {".ini", ".csv", ".tsv", ".txt"};
  bool is_named_so = false;
  for (size_t i = 0; i < NNTC_COUNT(endings); i++) is_named_so |= nntc_ends_with(path, endings[i]);
  if (!is_named_so || nntc_is_missing(path)) return NNTC_OK;
  int fd;
  int64_t bytes;
  char start[8] = {1, 1, 1, 1, 1, 1, 1, 1};
  NNTC_TRY(nntc_open_for_reading(path, &fd, &bytes));
  const nntc_status status = bytes < 8 ? NNTC_OK : nntc_read_at(fd, 0, start, sizeof start);
  nntc_close(&fd);
  NNTC_TRY(status);
  const bool is_ours = memcmp(start + 5, "\0\0", 3) == 0 || memcmp(start, "\x93NUMPY", 6) == 0;
  return !bytes || is_ours ? NNTC_OK : NNTC_FAIL(NNTC_IO_ERROR, "it holds text, which is not replaced");
}

nntc_status nntc_check_replaceable_by_array(const nntc_settings *settings, const char *path) {
  NNTC_TRY(check_not_the_models(settings, path));
  return check_not_text(path);
}

nntc_status nntc_check_replaceable(const nntc_settings *settings, const char *path) {
  bool is_array;
  NNTC_TRY(nntc_check_replaceable_by_array(settings, path));
  NNTC_TRY(nntc_is_array_file(path, &is_array));
  return is_array ? NNTC_FAIL(NNTC_IO_ERROR, "%s", holds_data) : NNTC_OK;
}

bool nntc_is_same_place(const char *a, const char *b) {
  char folders[2][PATH_MAX];
  const char *names[] = {a, b};
  for (int i = 0; i < 2; i++) {
    const char *path = names[i], *slash = strrchr(path, '/');
    if (slash) names[i] = slash + 1;
    (void)snprintf(folders[i], PATH_MAX, "%.*s.", (int)(names[i] - path), path);
  }
  if (strcmp(a, b) == 0 || nntc_is_same_file(a, b)) return true;
  return strcmp(names[0], names[1]) == 0 && nntc_is_same_file(folders[0], folders[1]);
}

void nntc_report_shared_destination(const nntc_settings *settings, const char *path) {
  const char *others[] = {settings->model.save_best_path, settings->model.checkpoint_path};
  for (int i = 0; i < 2; i++) {
    if (!others[i] || others[i] == path || !nntc_is_same_place(others[i], path)) continue;
    nntc_log(settings->document->region.context, "%s is also the %s, so one save replaces the other", path,
             i ? "checkpoint_path" : "save_best_path");
  }
}
