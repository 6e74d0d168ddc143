#include "nntrainer-c/model/export.h"

#include <stdio.h>

#include "base/text.h"
#include "nntrainer-c/frontends/onnx/export/export.h"
#include "nntrainer-c/model/destinations.h"

static nntc_status export_onnx(nntc_compiled_model *model, const char *path, nntc_export_options options) {
#ifdef NNTC_WITH_ONNX
  char data_path[PATH_MAX];
  (void)snprintf(data_path, sizeof data_path, "%s" NNTC_ONNX_DATA_SUFFIX, path);
  NNTC_TRY_IN(nntc_check_destination(model, data_path, NULL), "%s", data_path);
  return nntc_export_onnx(
      &(nntc_export_request){&model->session.compiler, path,
                             options.max_inline_bytes ? options.max_inline_bytes : NNTC_ONNX_MAX_INLINE_BYTES});
#else
  return NNTC_FAIL(NNTC_BAD_CALL, "this build has no ONNX support; configure it with -Donnx=enabled");
#endif
}

static const struct {
  const char *name, *ending;
  nntc_status (*write)(nntc_compiled_model *model, const char *path, nntc_export_options options);
} formats[] = {{"onnx", ".onnx", export_onnx}};

static nntc_status find_format(const char *path, const char *format, size_t *index) {
  char names[64] = "";
  for (*index = 0; *index < NNTC_COUNT(formats); ++*index) {
    if (format ? nntc_same_name(format, formats[*index].name) : nntc_ends_with(path, formats[*index].ending)) {
      return NNTC_OK;
    }
    nntc_list_item(names, sizeof names, " or ", format ? formats[*index].name : formats[*index].ending);
  }
  if (format) return NNTC_FAIL(NNTC_BAD_CALL, "there is no format '%s'; use %s", format, names);
  return NNTC_FAIL(NNTC_BAD_CALL, "its ending names no format; use %s", names);
}

static nntc_status export_to(nntc_compiled_model *model, const char *path, nntc_export_options options) {
  size_t format;
  NNTC_TRY(find_format(path, options.format, &format));
  NNTC_TRY(nntc_check_destination(model, path, NULL));
  NNTC_TRY(nntc_ini_check_phase(model->description.ini, NNTC_PHASE_PREDICT));
  NNTC_TRY(nntc_splits_complete_schema(nntc_splits_of(model), (nntc_paths){0}, false, false));
  NNTC_TRY(nntc_session_start(&model->session));
  return formats[format].write(model, path, options);
}

nntc_status nntc_export_model(nntc_compiled_model *model, const char *path, nntc_export_options options) {
  NNTC_TRY_IN(export_to(model, path, options), "exporting to %s", path);
  return NNTC_OK;
}
