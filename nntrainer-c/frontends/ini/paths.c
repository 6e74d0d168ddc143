#include "nntrainer-c/frontends/ini/paths.h"

#include "nntrainer-c/formats/io.h"

const char *nntc_resolve_path(const nntc_document *document, const char *path, bool for_reading, nntc_region *region) {
  if (path[0] == '/' || !document->folder) return path;
  const char *beside_ini = nntc_region_join(region, document->folder, "/", path);
  if (!beside_ini || !for_reading || nntc_is_missing(path)) return beside_ini;
  if (nntc_is_missing(beside_ini)) return path;
  if (!nntc_is_same_file(path, beside_ini)) {
    nntc_warn(region->context, "reading %s, not the %s of the working directory", beside_ini, path);
  }
  return beside_ini;
}
