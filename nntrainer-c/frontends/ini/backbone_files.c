#include "nntrainer-c/frontends/ini/backbone_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file_stamp.h"
#include "base/paths.h"
#include "base/text.h"
#include "nntrainer-c/formats/extent.h"
#include "nntrainer-c/formats/gguf.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/frontends/ini/bundle_sections.h"
#include "nntrainer-c/frontends/ini/reader.h"
#include "nntrainer-c/frontends/language/decoder_graph.h"
#include "nntrainer-c/frontends/language/gguf_model.h"
#include "nntrainer-c/frontends/language/hugging_face.h"
#include "nntrainer-c/frontends/onnx/import.h"

enum { MAX_SIGNATURE_BYTES = 8 };

typedef struct {
  const char *ending;
  const char *option;    /* The build option without which `open` is null. */
  const char *signature; /* What its files start with, which tells the format of one that has another name or none. */
  nntc_status (*open)(const nntc_context *context, const nntc_backbone_request *request, nntc_backbone **backbone);
} backbone_format;

static const backbone_format formats[] = {
#ifdef NNTC_WITH_ONNX
    {".onnx", "onnx", "\x08", nntc_onnx_open},
#else
    {".onnx", "onnx", "\x08", NULL},
#endif
#ifdef NNTC_WITH_TEXT
    {".gguf", "text", NNTC_GGUF_MAGIC, nntc_gguf_model_open},
#else
    {".gguf", "text", NNTC_GGUF_MAGIC, NULL},
#endif
};

#ifdef NNTC_WITH_TEXT
static const backbone_format folder_format = {"Hugging Face", "text", .open = nntc_hugging_face_open};
static const backbone_format decoder_format = {"language model", "text", .open = nntc_decoder_graph_open};
#else
static const backbone_format folder_format = {"Hugging Face", "text"};
static const backbone_format decoder_format = {"language model", "text"};
#endif

static bool is_folder(const nntc_file *file) {
  struct stat info;
  return file->kind == NNTC_AT_PATH && file->name && stat(file->name, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Returns null for any other file. Whoever reads one that is unreadable reports why. */
static const backbone_format *format_of(const nntc_file *file) {
  if (is_folder(file)) return &folder_format;
  for (size_t i = 0; file->name && i < NNTC_COUNT(formats); i++) {
    if (nntc_ends_with(file->name, formats[i].ending)) return &formats[i];
  }
  if (file->name && nntc_ends_with(file->name, ".ini")) return NULL;
  char start[MAX_SIGNATURE_BYTES] = {0};
  nntc_extent extent;
  if (nntc_extent_open(file, &extent) != NNTC_OK) return NULL;
  const nntc_status status = nntc_extent_read(&extent, 0, start, (size_t)nntc_min(extent.bytes, sizeof start));
  nntc_extent_close(&extent);
  for (size_t i = 0; status == NNTC_OK && i < NNTC_COUNT(formats); i++) {
    if (memcmp(start, formats[i].signature, strlen(formats[i].signature)) == 0) return &formats[i];
  }
  return NULL;
}

bool nntc_section_imports(const nntc_section *section) {
  const nntc_entry *entry = nntc_section_find(section, NNTC_BACKBONE_KEY);
  return entry && !nntc_ends_with(entry->value, ".ini");
}

bool nntc_is_held_backbone(const nntc_document *document, const char *written) {
  const char *name = document->backbones ? document->backbones->held.name : NULL;
  return (name && strcmp(name, written) == 0) ||
         nntc_bundle_find_attachment(nntc_bundle_of(document), written, &(nntc_file){0});
}

/* Returns null for a name that no copy of a graph has. */
static const backbone_format *format_of_graph(const char *name) {
  if (nntc_ends_with(name, NNTC_DECODER_GRAPH_ENDING)) return &decoder_format;
  return nntc_ends_with(name, formats[0].ending) ? &formats[0] : NULL;
}

static nntc_status find_file(const nntc_document *document, const char *written, nntc_region *region, nntc_file *file,
                             const backbone_format **format) {
  if (nntc_bundle_find_attachment(nntc_bundle_of(document), written, file)) {
    *format = format_of_graph(written);
    return *format ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "its graph is of a kind that this release does not know");
  }
  *file = nntc_is_held_backbone(document, written) ? document->backbones->held
                                                   : nntc_file_at(nntc_resolve_path(document, written, true, region));
  if (!file->name) return NNTC_NO_MEMORY;
  *format = format_of(file);
  if (*format) return NNTC_OK;
  if (nntc_ends_with(written, ".safetensors")) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "a bundle cannot be a backbone; open it as the model, and add sections to that");
  }
  const char *dot = strrchr(written, '.');
  if (file->kind == NNTC_AT_PATH && (!dot || strchr(dot, '/') || nntc_is_digit(dot[1])) &&
      nntc_is_missing(file->name)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "there is no file or folder %s", file->name);
  }
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s backbones are not supported; give an .onnx, .gguf or .ini file",
                   nntc_ends_with(written, ".tflite") ? "TFLite" : "NNStreamer");
}

nntc_status nntc_check_backbone_format(const nntc_document *document, const char *written, nntc_region *region) {
  return find_file(document, written, region, &(nntc_file){0}, &(const backbone_format *){NULL});
}

static nntc_status check_unchanged(const nntc_pretrained *self) {
  const nntc_open_backbone *opened = (const nntc_open_backbone *)self;
  for (size_t i = 0; i < opened->backbone->files.count; i++) {
    const nntc_backbone_file *file = &opened->backbone->files.items[i];
    nntc_file_stamp now;
    NNTC_TRY(nntc_stamp_file(file->fd, &now));
    if (memcmp(&now, &opened->stamps[i], sizeof now) == 0) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "%s has been overwritten since the model was compiled; open the model again",
                     i && file->path ? file->path : "it");
  }
  return NNTC_OK;
}

static nntc_status open_weight(const nntc_pretrained *self, const nntc_parameter *parameter, nntc_region *region,
                               nntc_pretrained_weight *weight) {
  const nntc_backbone *backbone = ((const nntc_open_backbone *)self)->backbone;
  nntc_backbone_weight found = {0};
  if (((const nntc_open_backbone *)self)->request->lacks_weights && !parameter->spec->is_literal) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the bundle does not hold it");
  }
  NNTC_TRY(backbone->open_weight(backbone, parameter->spec->name, region, &found));
  *weight = (nntc_pretrained_weight){found.values, found.stored, found.range, found.row_order, found.safetensors};
  return NNTC_OK;
}

/* The backbone goes into the list as soon as it is open, so that it is closed with the others. */
static nntc_status open_file(nntc_backbones *all, const backbone_format *format, const nntc_backbone_request *request,
                             nntc_open_backbone *opened) {
  if (!format->open) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "this build reads no %s files; build with -D%s=enabled", format->ending,
                     format->option);
  }
  NNTC_TRY(NNTC_RESERVE(&all->region, &all->list, all->list.count + 1));
  NNTC_TRY(format->open(all->region.context, request, &opened->backbone));
  all->list.items[all->list.count++] = opened;
  const nntc_backbone *backbone = opened->backbone;
  opened->stamps = NNTC_NEW(&all->region, nntc_file_stamp, backbone->files.count);
  opened->given_samples = NNTC_NEW(&all->region, nntc_shape, backbone->inputs.count);
  if (!opened->stamps || !opened->given_samples) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < backbone->files.count; i++)
    NNTC_TRY(nntc_stamp_file(backbone->files.items[i].fd, &opened->stamps[i]));
  return NNTC_OK;
}

static nntc_status keep_text(nntc_region *region, const char **text) {
  *text = nntc_region_text(region, *text, strlen(*text));
  return *text ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_backbones_open(const nntc_document *document, const nntc_section *section, nntc_texts outputs,
                                nntc_open_backbone **opened) {
  nntc_backbones *all = document->backbones;
  if (!all) return NNTC_FAIL(NNTC_BAD_MODEL, "only the description of a model can import a file");
  for (size_t i = 0; i < all->list.count; i++) {
    *opened = all->list.items[i];
    if (nntc_same_name((*opened)->pretrained.name, section->name)) return NNTC_OK;
  }
  nntc_region *region = &all->region;
  const char **names = NNTC_NEW(region, const char *, outputs.count);
  nntc_backbone_request *request = NNTC_NEW(region, nntc_backbone_request, 1);
  *opened = NNTC_NEW(region, nntc_open_backbone, 1);
  if (!names || !request || !*opened) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < outputs.count; i++) {
    names[i] = outputs.items[i];
    NNTC_TRY(keep_text(region, &names[i]));
  }
  request->outputs = (nntc_texts){names, outputs.count};

  const backbone_format *format;
  const char *written = nntc_section_find(section, NNTC_BACKBONE_KEY)->value;
  NNTC_TRY(find_file(document, written, region, &request->file, &format));
  request->lacks_weights = nntc_bundle_find_attachment(all->bundle, written, &(nntc_file){0});
  request->weights = request->lacks_weights ? all->bundle->file : NULL;
  NNTC_TRY(keep_text(region, &request->file.name));
  **opened =
      (nntc_open_backbone){{section->name, request->file.name, open_weight, check_unchanged}, .request = request};
  NNTC_TRY(keep_text(region, &(*opened)->pretrained.name));
  const nntc_status status = open_file(all, format, request, *opened);
  if (status != NNTC_OK) nntc_error_context("%s", request->file.name);
  return status;
}

/* What opening the original has found from the values of its weights must follow from the copy too. */
static nntc_status check_copy(const nntc_open_backbone *opened, nntc_file graph, const nntc_context *context) {
  const nntc_backbone *original = opened->backbone;
  const nntc_backbone_request request = {graph, opened->request->outputs, .lacks_weights = true};
  nntc_backbone *copy;
  NNTC_TRY_IN(format_of_graph(original->graph_ending)->open(context, &request, &copy), "without its weights");
  const bool is_same = copy->checksum == original->checksum && copy->weights.count == original->weights.count;
  copy->close(copy);
  return is_same ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "its graph cannot be stored apart from its weights");
}

nntc_status nntc_backbones_copy_graph(const nntc_backbones *backbones, const char *section, nntc_region *region,
                                      nntc_file *graph, const char **ending) {
  for (size_t i = 0; i < backbones->list.count; i++) {
    const nntc_open_backbone *opened = backbones->list.items[i];
    if (!nntc_same_name(opened->pretrained.name, section)) continue;
    *ending = opened->backbone->graph_ending;
    NNTC_TRY_IN(check_unchanged(&opened->pretrained), "%s", opened->pretrained.path);
    NNTC_TRY_IN(opened->backbone->copy_graph(opened->backbone, region, graph), "%s", opened->pretrained.path);
    NNTC_TRY_IN(check_copy(opened, *graph, region->context), "%s", opened->pretrained.path);
    return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_MODEL, "the section imports no network");
}

void nntc_backbones_close(nntc_backbones *backbones) {
  for (size_t i = 0; i < backbones->list.count; i++) {
    backbones->list.items[i]->backbone->close(backbones->list.items[i]->backbone);
  }
  nntc_region_release(&backbones->region);
  *backbones = (nntc_backbones){backbones->region, .held = backbones->held, .bundle = backbones->bundle};
}

void nntc_backbones_release(nntc_backbones *backbones) {
  nntc_backbones_close(backbones);
  nntc_file *held = &backbones->held;
  if (held->name && held->kind == NNTC_IN_DESCRIPTOR) nntc_close(&held->fd);
  if (held->kind == NNTC_IN_BUFFER) nntc_release(backbones->region.context, (void *)held->data);
  nntc_release(backbones->region.context, (void *)held->name);
  *held = (nntc_file){0};
  nntc_bundle_close(backbones->bundle);
  backbones->bundle = NULL;
}

static bool is_file_of(const nntc_backbone_file *file, const char *path) {
  struct stat ours, theirs;
  if (file->path && nntc_is_same_file(file->path, path)) return true;
  return file->fd >= 0 && fstat(file->fd, &ours) == 0 && stat(path, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
         ours.st_ino == theirs.st_ino;
}

nntc_status nntc_check_not_a_backbone(const nntc_backbones *backbones, const char *path) {
  const nntc_weight_file *bundle = backbones && backbones->bundle ? backbones->bundle->file : NULL;
  if (bundle && is_file_of(&(nntc_backbone_file){NULL, bundle->extent.fd}, path)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "it is the bundle that the model was opened from");
  }
  for (size_t i = 0; backbones && i < backbones->list.count; i++) {
    const nntc_backbone *backbone = backbones->list.items[i]->backbone;
    for (size_t f = 0; f < backbone->files.count; f++) {
      if (!is_file_of(&backbone->files.items[f], path)) continue;
      return NNTC_FAIL(NNTC_BAD_CALL, "it %s the model's %s file", f ? "holds the weights of" : "is", backbone->format);
    }
  }
  return NNTC_OK;
}

static void *copy_of(const nntc_context *context, const void *bytes, size_t count) {
  void *copy = nntc_allocate(context, count + 1);
  return copy ? memcpy(copy, bytes, count) : NULL;
}

/* The application's buffer or descriptor is valid only during its call, but the weights are read later. */
static nntc_status hold(nntc_backbones *all, nntc_file file) {
  const nntc_context *context = all->region.context;
  const char *name = nntc_file_name(&file);
  nntc_extent extent;
  NNTC_TRY(nntc_extent_open(&file, &extent));
  all->held = (nntc_file){file.kind, -1, copy_of(context, name, strlen(name) + 1), NULL, file.offset, extent.bytes};
  if (!all->held.name) return NNTC_NO_MEMORY;
  if (file.kind == NNTC_IN_LASTING_BUFFER) {
    all->held.data = file.data;
    return NNTC_OK;
  }
  if (file.kind != NNTC_IN_DESCRIPTOR) {
    if ((uint64_t)extent.bytes > SIZE_MAX / 2) return NNTC_FAIL(NNTC_NO_MEMORY, "it is too large to hold in memory");
    void *copy = nntc_allocate(context, (size_t)extent.bytes + 1);
    all->held.kind = NNTC_IN_BUFFER;
    all->held.data = copy;
    return copy ? nntc_extent_read(&extent, 0, copy, (size_t)extent.bytes) : NNTC_NO_MEMORY;
  }
  all->held.fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
  return all->held.fd >= 0 ? NNTC_OK : NNTC_FAIL_SYSTEM("cannot keep it open");
}

static nntc_status check_readable(const nntc_file *file, nntc_region *region) {
  if (is_folder(file)) {
    const char *config = nntc_region_join(region, file->name, "/", NNTC_HUGGING_FACE_CONFIG);
    if (!config) return NNTC_NO_MEMORY;
    if (!nntc_is_missing(config)) return NNTC_OK;
  }
  nntc_extent extent;
  const nntc_status status = nntc_extent_open(file, &extent);
  if (status == NNTC_OK) nntc_extent_close(&extent);
  if (is_folder(file)) nntc_error_append("a model's folder must have a " NNTC_HUGGING_FACE_CONFIG);
  return status;
}

/* The document gets no folder, so paths that are set later start from the working directory. */
static nntc_status describe_import(nntc_document *document, nntc_file file) {
  const char *path = nntc_file_name(&file);
  NNTC_TRY(nntc_document_copy_location(document, &(nntc_document){.file = path}));
  if (file.kind == NNTC_AT_PATH) {
    NNTC_TRY(check_readable(&file, &document->region));
    path = nntc_absolute_path(path, &document->region);
    if (!path) return NNTC_NO_MEMORY;
  } else {
    NNTC_TRY(hold(document->backbones, file));
  }
  document->is_bare_network = true;
  NNTC_TRY(nntc_document_add_section(document, NNTC_MODEL_SECTION, 0, &(nntc_section *){0}));
  NNTC_TRY(nntc_document_add_section(document, NNTC_OPTIMIZER_SECTION, 0, &(nntc_section *){0}));
  return nntc_document_set(document, "net", NNTC_BACKBONE_KEY, path);
}

nntc_status nntc_read_model_file(nntc_document *document, nntc_file file) {
  const bool is_bundle = !is_folder(&file) && nntc_is_safetensors(&file);
  if (!is_bundle && !format_of(&file)) return nntc_ini_read(document, file);
  const nntc_status status = is_bundle ? nntc_read_bundle_sections(document, file) : describe_import(document, file);
  if (status == NNTC_OK) return NNTC_OK;
  if (!is_bundle) nntc_error_context("%s", nntc_file_name(&file));
  nntc_document_clear(document);
  nntc_backbones_release(document->backbones);
  return status;
}
