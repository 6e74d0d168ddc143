#include "nntrainer-c/frontends/ini/paths.h"

#include <string.h>

#include "nntrainer-c/formats/io.h"

static const char *place(const nntc_document *document, const char *path, bool for_reading, nntc_region *region) {
  if (path[0] == '/' || !document->folder) return path;
  const char *beside_ini = nntc_region_join(region, document->folder, "/", path);
  if (!beside_ini || !for_reading || nntc_is_missing(path)) return beside_ini;
  if (nntc_is_missing(beside_ini)) return path;
  if (!nntc_is_same_file(path, beside_ini)) {
    nntc_warn(region->context, "reading %s, not the %s of the working directory", beside_ini, path);
  }
  return beside_ini;
}

/* One that is not there may have been written on Windows, with backslashes. */
const char *nntc_resolve_path(const nntc_document *document, const char *path, bool for_reading, nntc_region *region) {
  const char *as_written = place(document, path, for_reading, region);
  if (!as_written || !for_reading || !strchr(path, '\\') || !nntc_is_missing(as_written)) return as_written;
  char *ours = nntc_region_text(region, path, strlen(path));
  if (!ours) return NULL;
  for (char *at = ours; (at = strchr(at, '\\'));) *at = '/';
  return place(document, ours, true, region);
}
