#include "nntrainer-c/data/audio/decoder.h"

#ifdef NNTC_WITH_AUDIO
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <samplerate.h>
#include <sndfile.h>
#include <stdio.h>
#include <string.h>

#include "nntrainer-c/data/audio/containers.h"
#include "nntrainer-c/data/audio/mp3_decoder.h"
#include "nntrainer-c/formats/io.h"

#ifdef __APPLE__
#define LIBRARY(name, version) name "." version ".dylib"
#else
#define LIBRARY(name, version) name ".so." version
#endif

enum { BLOCK_FLOATS = 2048, MAX_RATIO = 256 };

/* The libraries are opened on first use, since with their codecs they would add a megabyte to every process. */
static struct {
  __typeof__(sf_open_virtual) *open;
  __typeof__(sf_readf_float) *read;
  __typeof__(sf_seek) *seek;
  __typeof__(sf_strerror) *strerror;
  __typeof__(sf_close) *close;
  __typeof__(src_callback_new) *new_resampler;
  __typeof__(src_callback_read) *resample;
  __typeof__(src_delete) *delete_resampler;
  const char *missing_library;
} lib;

static void load_once(void) {
  static const char *const libraries[] = {LIBRARY("libsndfile", "1"), LIBRARY("libsamplerate", "0")};
  static const struct {
    int library;
    const char *name;
    void *pointer;
  } functions[] = {{0, "sf_open_virtual", (void *)&lib.open},
                   {0, "sf_readf_float", (void *)&lib.read},
                   {0, "sf_seek", (void *)&lib.seek},
                   {0, "sf_strerror", (void *)&lib.strerror},
                   {0, "sf_close", (void *)&lib.close},
                   {1, "src_callback_new", (void *)&lib.new_resampler},
                   {1, "src_callback_read", (void *)&lib.resample},
                   {1, "src_delete", (void *)&lib.delete_resampler}};
  for (size_t i = 0; i < NNTC_COUNT(functions); i++) {
    void *library = dlopen(libraries[functions[i].library], RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, functions[i].name) : NULL;
    memcpy(functions[i].pointer, (const void *)&symbol, sizeof symbol);
    if (!symbol) lib.missing_library = libraries[functions[i].library];
  }
}

typedef struct {
  nntc_extent file;
  int64_t position;   /* In bytes. */
  nntc_status status; /* The first failure within a callback. */
  SNDFILE *decoder;
  nntc_mp3_decoder mp3; /* If it is open, it takes the place of the decoder. */
  SF_INFO info;
  int64_t frames_read;
  float block[BLOCK_FLOATS];
} sound;

static sf_count_t file_length(void *user_data) { return ((const sound *)user_data)->file.bytes; }
static sf_count_t file_tell(void *user_data) { return ((const sound *)user_data)->position; }

static sf_count_t file_seek(sf_count_t offset, int whence, void *user_data) {
  sound *s = user_data;
  int64_t position = whence == SEEK_END ? s->file.bytes : 0;
  if (whence == SEEK_CUR) position = s->position;
  if (__builtin_add_overflow(position, offset, &position) || position < 0) return -1;
  s->position = position;
  return position;
}

static sf_count_t file_read(void *buffer, sf_count_t wanted, void *user_data) {
  sound *s = user_data;
  const int64_t count = nntc_min(wanted, s->file.bytes - s->position);
  if (count <= 0 || s->status != NNTC_OK) return 0;
  s->status = nntc_extent_read(&s->file, s->position, buffer, (size_t)count);
  s->position += count;
  return s->status == NNTC_OK ? count : 0;
}

static nntc_status open_mp3(sound *s) {
  NNTC_TRY(nntc_mp3_open(s->file.fd, &s->mp3));
  s->info = (SF_INFO){.frames = SF_COUNT_MAX, .samplerate = s->mp3.sample_rate, .channels = 1};
  return NNTC_OK;
}

/* The caller closes the sound, even after a failure. */
static nntc_status open_sound(const char *path, sound *s) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  SF_VIRTUAL_IO callbacks = {file_length, file_seek, file_read, NULL, file_tell};
  pthread_once(&once, load_once);
  if (lib.missing_library) return NNTC_FAIL(NNTC_IO_ERROR, "cannot load %s", lib.missing_library);
  NNTC_TRY(nntc_open_for_reading(path, &s->file.fd, &s->file.bytes));
  NNTC_TRY(nntc_check_sound_is_whole(&s->file));
  bool is_mp3;
  NNTC_TRY(nntc_sound_is_mp3(&s->file, &is_mp3));
  if (is_mp3) return open_mp3(s);
  s->decoder = lib.open(&callbacks, SFM_READ, &s->info, s);
  NNTC_TRY(s->status);
  if (!s->decoder) return NNTC_FAIL(NNTC_BAD_DATA, "cannot decode it: %s", lib.strerror(NULL));
  if (s->info.frames <= 0) return NNTC_FAIL(NNTC_BAD_DATA, "the sound is empty");
  if (s->info.channels < 1 || s->info.channels > BLOCK_FLOATS || s->info.samplerate < 1) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it claims %d channels at %d Hz", s->info.channels, s->info.samplerate);
  }
  return NNTC_OK;
}

static void close_sound(sound *s) {
  if (s->decoder) lib.close(s->decoder);
  nntc_mp3_close(&s->mp3);
  nntc_close(&s->file.fd);
}

static int container_of(const sound *s) { return s->info.format & SF_FORMAT_TYPEMASK; }

/* An MP3 file, or a stream that went through a pipe, has to be read to its end to learn its length. */
static bool has_exact_length(const sound *s) { return s->info.frames != SF_COUNT_MAX; }

static nntc_status fail_damaged(const sound *s) {
  NNTC_TRY(s->status);
  return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short or damaged: not all of its %" PRId64 " frames can be read",
                   (int64_t)s->info.frames);
}

static int64_t read_block(sound *s) {
  if (!s->mp3.handle) return nntc_max(lib.read(s->decoder, s->block, BLOCK_FLOATS / s->info.channels), 0);
  int64_t count = 0;
  if (s->status == NNTC_OK) s->status = nntc_mp3_read(&s->mp3, s->block, BLOCK_FLOATS, &count);
  return count;
}

/* Mixes the next frames into the start of the block, and returns their number. */
static long read_mono(void *user_data, float **mono) {
  sound *s = user_data;
  const int channels = s->info.channels;
  const int64_t count = read_block(s);
  for (int64_t i = 0; channels > 1 && i < count; i++) {
    float sum = 0;
    for (int channel = 0; channel < channels; channel++) sum += s->block[i * channels + channel];
    s->block[i] = sum / (float)channels;
  }
  s->frames_read += count;
  if (!count && has_exact_length(s) && s->frames_read < s->info.frames) s->status = fail_damaged(s);
  *mono = s->block;
  return (long)count;
}

static nntc_status inspect(sound *s, nntc_sound_info *info) {
  const int container = container_of(s);
  float *mono;
  *info = (nntc_sound_info){s->info.frames, s->info.samplerate,
                            container == SF_FORMAT_FLAC || container == SF_FORMAT_OGG || s->mp3.handle};
  if (!has_exact_length(s)) {
    while (read_mono(s, &mono)) continue;
    info->frames = s->frames_read;
    NNTC_TRY(s->status);
    return info->frames ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "the sound is empty");
  }
  if (container != SF_FORMAT_FLAC) return NNTC_OK;
  const bool has_last_frame = lib.seek(s->decoder, s->info.frames - 1, SEEK_SET) >= 0 && read_mono(s, &mono);
  return has_last_frame ? NNTC_OK : fail_damaged(s);
}

nntc_status nntc_sound_inspect(const char *path, nntc_sound_info *info) {
  sound s = {.file.fd = -1};
  nntc_status status = open_sound(path, &s);
  if (status == NNTC_OK) status = inspect(&s, info);
  close_sound(&s);
  return status;
}

static nntc_status copy_samples(sound *s, float *waveform, int64_t length) {
  for (int64_t done = 0; done < length;) {
    float *mono;
    const int64_t count = nntc_min(read_mono(s, &mono), length - done);
    if (!count) break;
    memcpy(waveform + done, mono, (size_t)count * sizeof *mono);
    done += count;
  }
  return s->status;
}

static nntc_status resample(sound *s, int64_t sample_rate, float *waveform, int64_t length) {
  const double ratio = (double)sample_rate / s->info.samplerate;
  if (ratio > MAX_RATIO || ratio < 1.0 / MAX_RATIO) {
    return NNTC_FAIL(NNTC_BAD_DATA, "cannot resample it from %d to %" PRId64 " Hz", s->info.samplerate, sample_rate);
  }
  int error;
  SRC_STATE *resampler = lib.new_resampler(read_mono, SRC_SINC_MEDIUM_QUALITY, 1, &error, s);
  if (!resampler) return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  (void)lib.resample(resampler, ratio, (long)length, waveform);
  lib.delete_resampler(resampler);
  return s->status;
}

nntc_status nntc_sound_read(const char *path, int64_t sample_rate, float *waveform, int64_t length) {
  sound s = {.file.fd = -1};
  memset(waveform, 0, (size_t)length * sizeof *waveform);
  nntc_status status = open_sound(path, &s);
  if (status == NNTC_OK) {
    status = s.info.samplerate == sample_rate ? copy_samples(&s, waveform, length)
                                              : resample(&s, sample_rate, waveform, length);
  }
  close_sound(&s);
  return status;
}

#else

nntc_status nntc_sound_inspect(const char *path, nntc_sound_info *info) {
  return NNTC_FAIL(NNTC_BAD_DATA, "this build reads no sound files; build with -Daudio=enabled");
}

nntc_status nntc_sound_read(const char *path, int64_t sample_rate, float *waveform, int64_t length) {
  return nntc_sound_inspect(path, NULL);
}

#endif
