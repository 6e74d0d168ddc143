/* Reads a folder of sound files, with one subfolder per class. Without labels, it reads any folder of them, or one. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "nntrainer-c/data/audio/containers.h"
#include "nntrainer-c/data/audio/decoder.h"
#include "nntrainer-c/formats/io.h"

enum { DEFAULT_SAMPLE_RATE = 16000, MAX_TIMES_THE_MEAN = 20 };

/* A recording that exceeds both is no sample of the model's, whatever its start may hold. */
enum { MAX_SECONDS = 60, MAX_TIMES_THE_INPUT = 100 };

enum { MAX_CACHE_BYTES = 256 << 20, MAX_CACHED_SAMPLES = 1 << 16 };

typedef struct {
  int64_t path_offset, path_bytes;
  int64_t seen_index; /* That of its class. */
  int64_t cache_slot; /* It is -1 for a file that is decoded each time. */
} file_record;

/* The list of files is itself in temporary files, so that memory does not grow with it. */
typedef struct {
  int records, paths; /* Both are -1 if the dataset is one file. */
  int64_t paths_bytes;
  nntc_classes classes;
  int64_t sample_rate, length;

  int cache; /* It keeps waveforms that were resampled or decompressed, for later epochs. */
  int64_t cache_slots;
  uint8_t is_cached[MAX_CACHED_SAMPLES / 8];

  int64_t cut_files;
  const char *first_cut;
  char name[PATH_MAX]; /* The path that was asked for last. */
} sound_folder;

static nntc_status check_ports(const nntc_data_source *source) {
  const nntc_port *input = source->input_ports.items;
  if (source->input_ports.count != 1 || source->label_ports.count > 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "sound files need a model with one input and one label");
  }
  if (nntc_shape_squeeze(&input->info.shape).rank > 1 || input->dtype != &nntc_dtype_fp32) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "layer '%s' takes %s, but sound needs an input_shape of 1:1:samples",
                     input->info.layer, nntc_shape_format(&input->info.shape).text);
  }
  return nntc_require_one_class(source, "a sound file");
}

/* The model's own rate comes first. Only a training set changes the rate of loaded weights. */
static nntc_status choose_sample_rate(nntc_dataset *dataset, int64_t *rate) {
  const nntc_data_source *source = &dataset->source;
  const nntc_context *context = dataset->region.context;
  const int64_t of_model = source->input_ports.items->sample_rate, given = source->options->sample_rate;
  const int64_t trained = source->schema->sample_rate;
  if (of_model && given && of_model != given) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "sample_rate is %" PRId64 ", but the mel_spectrogram has sample_rate = %" PRId64
                     "; make them agree",
                     given, of_model);
  }
  *rate = of_model ? of_model : given;
  if (trained && *rate && *rate != trained) {
    const bool is_ignored = !of_model && !source->trains;
    nntc_warn(context,
              "%s: sample_rate = %" PRId64 "%s differs from the %" PRId64 " that the weights were trained with",
              source->input_paths[0], *rate, is_ignored ? " is ignored, since it" : "", trained);
    if (is_ignored) *rate = trained;
  }
  if (!*rate) *rate = trained ? trained : DEFAULT_SAMPLE_RATE;
  if (source->trains) source->schema->sample_rate = *rate;
  return NNTC_OK;
}

static nntc_status check_duration(nntc_dataset *dataset, const char *path, const nntc_sound_info *info) {
  sound_folder *f = dataset->state;
  const double seconds = (double)info->frames / (double)info->sample_rate;
  const double taken = (double)f->length / (double)f->sample_rate;
  if (seconds > fmax(MAX_SECONDS, MAX_TIMES_THE_INPUT * taken)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: it is too long: it lasts %.0f s, but the model takes %.3g s; split it up",
                     path, seconds, taken);
  }
  if (seconds <= 1.1 * taken || f->cut_files++) return NNTC_OK;
  f->first_cut = nntc_region_text(&dataset->region, path, strlen(path));
  return f->first_cut ? NNTC_OK : NNTC_NO_MEMORY;
}

static int64_t waveform_bytes(const sound_folder *f) { return f->length * (int64_t)sizeof(float); }

static nntc_status add_file(nntc_dataset *dataset, const char *path) {
  sound_folder *f = dataset->state;
  nntc_sound_info info;
  NNTC_TRY_IN(nntc_sound_inspect(path, &info), "%s", path);
  NNTC_TRY(check_duration(dataset, path, &info));
  file_record record = {f->paths_bytes, (int64_t)strlen(path) + 1, .cache_slot = -1};
  if (dataset->source.label_ports.count) {
    NNTC_TRY(nntc_add_folder_class(&f->classes, dataset, &nntc_sound_files, path, &record.seen_index));
    const bool has_room = f->cache_slots < nntc_min(MAX_CACHED_SAMPLES, MAX_CACHE_BYTES / waveform_bytes(f));
    if (has_room && (info.is_compressed || info.sample_rate != f->sample_rate)) record.cache_slot = f->cache_slots++;
  }
  const int64_t index = dataset->samples++;
  if (f->records < 0) return NNTC_OK;
  f->paths_bytes += record.path_bytes;
  NNTC_TRY_IN(nntc_write_at(f->paths, record.path_offset, path, (size_t)record.path_bytes), "the list of files");
  NNTC_TRY_IN(nntc_write_at(f->records, index * (int64_t)sizeof record, &record, sizeof record), "the list of files");
  return NNTC_OK;
}

static nntc_status open_sound_folder(nntc_dataset *dataset) {
  const char *root = dataset->source.input_paths[0];
  sound_folder *f = dataset->state = NNTC_NEW(&dataset->region, sound_folder, 1);
  if (!f) return NNTC_NO_MEMORY;
  f->records = f->paths = f->cache = -1;
  NNTC_TRY(check_ports(&dataset->source));
  NNTC_TRY(choose_sample_rate(dataset, &f->sample_rate));
  f->length = dataset->source.input_ports.items->info.elements;
  if (nntc_is_folder(root)) {
    NNTC_TRY(nntc_open_temporary(&f->records));
    NNTC_TRY(nntc_open_temporary(&f->paths));
  }
  NNTC_TRY(nntc_visit_files(dataset, &nntc_sound_files, add_file));
  if (!dataset->samples) return NNTC_FAIL(NNTC_BAD_DATA, "%s: it holds no sound files", root);
  if (f->cache_slots) NNTC_TRY(nntc_open_temporary(&f->cache));
  if (f->cut_files) {
    nntc_warn(dataset->region.context, "only the first %.3g s of %s are used (such files in all: %" PRId64 ")",
              (double)f->length / (double)f->sample_rate, f->first_cut, f->cut_files);
  }
  return dataset->source.label_ports.count ? nntc_number_folder_classes(&f->classes, dataset) : NNTC_OK;
}

static void close_sound_folder(nntc_dataset *dataset) {
  sound_folder *f = dataset->state;
  nntc_close(&f->records);
  nntc_close(&f->paths);
  nntc_close(&f->cache);
}

/* The path is valid until the next call. */
static nntc_status find_file(const nntc_dataset *dataset, int64_t sample, file_record *record, const char **path) {
  sound_folder *f = dataset->state;
  *record = (file_record){.cache_slot = -1};
  *path = dataset->source.input_paths[0];
  if (f->records < 0) return NNTC_OK;
  NNTC_TRY_IN(nntc_read_at(f->records, sample * (int64_t)sizeof *record, record, sizeof *record), "the list of files");
  NNTC_TRY_IN(nntc_read_at(f->paths, record->path_offset, f->name, (size_t)record->path_bytes), "the list of files");
  *path = f->name;
  return NNTC_OK;
}

/* If the list cannot be read, the folder's name stands for the file's. */
static const char *name_sound(const nntc_dataset *dataset, int64_t sample) {
  const char *path;
  (void)find_file(dataset, sample, &(file_record){0}, &path);
  return path;
}

/* A waveform for which the disk has no room is decoded again. */
static nntc_status read_waveform(const nntc_dataset *dataset, const char *path, int64_t slot, float *waveform) {
  sound_folder *f = dataset->state;
  const size_t bytes = (size_t)waveform_bytes(f);
  if (slot >= 0 && (f->is_cached[slot / 8] >> slot % 8 & 1)) {
    return nntc_read_at(f->cache, slot * (int64_t)bytes, waveform, bytes);
  }
  NNTC_TRY(nntc_sound_read(path, f->sample_rate, waveform, f->length));
  NNTC_TRY(nntc_check_waveform(waveform, f->length));
  if (slot >= 0 && nntc_write_at(f->cache, slot * (int64_t)bytes, waveform, bytes) == NNTC_OK) {
    f->is_cached[slot / 8] |= (uint8_t)(1U << slot % 8);
  }
  return NNTC_OK;
}

static nntc_status read_label(const nntc_dataset *dataset, int64_t sample, float *const *labels) {
  const sound_folder *f = dataset->state;
  file_record record;
  const char *path;
  NNTC_TRY(find_file(dataset, sample, &record, &path));
  nntc_write_class_label(dataset->source.label_ports.items, f->classes.numbers[record.seen_index], labels[0]);
  return NNTC_OK;
}

static nntc_status read_sound(const nntc_dataset *dataset, int64_t sample, float *const *inputs, float *const *labels) {
  const sound_folder *f = dataset->state;
  file_record record;
  const char *path;
  NNTC_TRY(find_file(dataset, sample, &record, &path));
  NNTC_TRY_IN(read_waveform(dataset, path, record.cache_slot, inputs[0]), "%s", path);
  if (dataset->has_classes) {
    nntc_write_class_label(dataset->source.label_ports.items, f->classes.numbers[record.seen_index], labels[0]);
  }
  return NNTC_OK;
}

typedef struct {
  double total, longest; /* In seconds. */
  char longest_path[PATH_MAX];
} durations;

static nntc_status add_duration(nntc_dataset *dataset, const char *path) {
  durations *seen = dataset->state;
  nntc_sound_info info;
  NNTC_TRY_IN(nntc_sound_inspect(path, &info), "%s", path);
  const double seconds = (double)info.frames / (double)info.sample_rate;
  dataset->samples++;
  seen->total += seconds;
  if (seconds > seen->longest) (void)snprintf(seen->longest_path, sizeof seen->longest_path, "%s", path);
  seen->longest = fmax(seen->longest, seconds);
  return NNTC_OK;
}

/* The input holds the longest file, unless that would make the others mostly padding. */
static nntc_status measure(const nntc_data_source *source, const nntc_shape_request *request, nntc_region *work,
                           nntc_shape *shape) {
  durations seen = {0};
  nntc_dataset dataset = {{.context = work->context}, *source, &seen};
  int64_t rate;
  NNTC_TRY(choose_sample_rate(&dataset, &rate));
  const nntc_status status = nntc_visit_files(&dataset, &nntc_sound_files, add_duration);
  nntc_region_release(&dataset.region);
  NNTC_TRY(status);
  if (!dataset.samples) return NNTC_FAIL(NNTC_BAD_DATA, "%s: it holds no sound files", source->input_paths[0]);
  const bool is_outlier =
      seen.longest * (double)(dataset.samples - 1) > MAX_TIMES_THE_MEAN * (seen.total - seen.longest);
  if (is_outlier || seen.longest > MAX_SECONDS) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "%s: it lasts %.4g s, which is too long to pad all files to; split it up, or set input_shape",
                     seen.longest_path, seen.longest);
  }
  *shape = NNTC_SHAPE(nntc_max(llround(seen.longest * (double)rate), 1));
  return NNTC_OK;
}

const nntc_data_kind nntc_data_audio = {"audio",
                                        NNTC_ONE_FILE,
                                        open_sound_folder,
                                        close_sound_folder,
                                        read_sound,
                                        .keys = nntc_audio_keys,
                                        .name_sample = name_sound,
                                        .measure = measure,
                                        .read_labels = read_label};
