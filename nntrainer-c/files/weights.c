#include "nntrainer-c/files/weights.h"

#include <inttypes.h>

#include "nntrainer-c/files/atomic_file.h"
#include "nntrainer-c/files/safetensors.h"

typedef struct {
  const char *path;
  nntc_weight_file *file;
  bool *wanted; /* By tensor. */
} source_file;

/* Where one variable's values will come from; the tensor is null if nowhere. */
typedef struct {
  const char *path;
  const nntc_stored_tensor *tensor;
} source;

typedef struct {
  nntc_region region;
  const nntc_variables *variables;
  source_file *files;
  size_t file_count;
  source *sources;
  bool partial;
} loader;

static nntc_status open_files(loader *l, const char *const *paths, size_t count) {
  l->files = NNTC_NEW(&l->region, source_file, count);
  l->sources = NNTC_NEW(&l->region, source, l->variables->list.count);
  if (!l->files || !l->sources) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    source_file *next = &l->files[l->file_count++];
    next->path = paths[i];
    NNTC_TRY(nntc_safetensors_open(l->region.context, paths[i], &next->file));
    next->wanted = NNTC_NEW(&l->region, bool, next->file->info.tensor_count);
    if (!next->wanted) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

static nntc_status check_source(const loader *l, const nntc_variable *variable, source found) {
  if (!found.tensor) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: tensor '%s' is missing%s", l->files[l->file_count - 1].path, variable->name,
                     l->file_count > 1 ? ", here and in the files loaded before it" : "");
  }
  const nntc_stored_tensor_info *info = &found.tensor->info;
  if (!nntc_shape_equal(&info->shape, &variable->tensor.shape)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: tensor '%s' has the shape %s, but the model needs %s", found.path, info->name,
                     nntc_shape_format(&info->shape).text, nntc_shape_format(&variable->tensor.shape).text);
  }
  if (found.tensor->elements.dtype && found.tensor->elements.dtype->kind == 'f') return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%s: tensor '%s' is %s, but weights must be fp16, bf16, fp32 or fp64", found.path,
                   info->name, info->dtype);
}

static nntc_status find_sources(loader *l) {
  size_t usable = 0;
  for (size_t i = 0; i < l->variables->list.count; i++) {
    const nntc_variable *variable = &l->variables->list.items[i];
    if (variable->spec.role == NNTC_ROLE_MOMENT) continue;
    source found = {0};
    for (size_t f = 0, at; f < l->file_count; f++) {
      if (!nntc_name_index_find(&l->files[f].file->by_name, variable->name, &at)) continue;
      l->files[f].wanted[at] = true;
      found = (source){l->files[f].path, &l->files[f].file->tensors[at]};
    }
    const nntc_status status = check_source(l, variable, found);
    if (status == NNTC_OK) {
      l->sources[i] = found;
      usable++;
    } else if (l->partial) {
      nntc_log(l->region.context, "%s; not loaded", nntc_error_message());
    } else {
      return status;
    }
  }
  if (usable || !l->partial) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%s: it holds none of the model's weights", l->files[l->file_count - 1].path);
}

/* With no destination, this only checks. */
static nntc_status stream_tensor(const nntc_stored_tensor *stored, const nntc_tensor *destination) {
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_shape_elements(&stored->info.shape); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(nntc_elements_read(&stored->elements, first, count, values));
    const int64_t bad = nntc_find_not_finite(values, count);
    if (bad >= 0) return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 " is NaN or infinite", first + bad);
    if (destination) nntc_tensor_write(destination, first, count, values);
  }
  return NNTC_OK;
}

static nntc_status stream_sources(const loader *l, bool store) {
  for (size_t i = 0; i < l->variables->list.count; i++) {
    const source *from = &l->sources[i];
    if (!from->tensor) continue;
    NNTC_TRY_IN(stream_tensor(from->tensor, store ? &l->variables->list.items[i].tensor : NULL), "%s: tensor '%s'",
                from->path, from->tensor->info.name);
  }
  return NNTC_OK;
}

static void report_unused(const loader *l, const source_file *from) {
  for (size_t i = 0; i < from->file->info.tensor_count; i++) {
    if (from->wanted[i]) continue;
    nntc_log(l->region.context, "%s: skipped tensor '%s', which the model does not use", from->path,
             from->file->tensors[i].info.name);
  }
}

nntc_status nntc_weights_load(const nntc_context *context, const nntc_variables *variables, const char *const *paths,
                              size_t path_count, bool partial) {
  loader l = {.region.context = context, .variables = variables, .partial = partial};
  nntc_status status = open_files(&l, paths, path_count);
  if (status == NNTC_OK) status = find_sources(&l);
  if (status == NNTC_OK) status = stream_sources(&l, false);
  if (status == NNTC_OK) status = stream_sources(&l, true);
  for (size_t i = 0; i < l.file_count; i++) {
    if (status == NNTC_OK) report_unused(&l, &l.files[i]);
    nntc_safetensors_close(l.files[i].file);
  }
  nntc_region_release(&l.region);
  return status;
}

nntc_status nntc_weights_save(const nntc_context *context, const nntc_variables *variables, const char *path,
                              bool trained_only) {
  nntc_named_tensor *tensors = nntc_allocate(context, variables->list.count * sizeof *tensors);
  if (!tensors) return NNTC_NO_MEMORY;
  size_t count = 0;
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    if (variable->spec.role == NNTC_ROLE_MOMENT || (trained_only && variable->frozen)) continue;
    tensors[count++] = (nntc_named_tensor){variable->name, &variable->tensor};
  }
  const nntc_status status = nntc_safetensors_write(path, tensors, count);
  nntc_release(context, tensors);
  return status;
}

nntc_status nntc_weights_check_destination(const char *path) {
  nntc_atomic_file probe;
  NNTC_TRY_IN(nntc_safetensors_check_name(path), "saving %s", path);
  NNTC_TRY_IN(nntc_atomic_file_open(&probe, path), "saving %s", path);
  nntc_atomic_file_close(&probe);
  return NNTC_OK;
}
