#include "nntrainer-c/data/audio/mp3_decoder.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "base/sizes.h"

#ifdef __APPLE__
#define LIBRARY "libmpg123.0.dylib"
#else
#define LIBRARY "libmpg123.so.0"
#endif

/* These values and the functions below are part of libmpg123's ABI. Declaring them spares builds its header. */
enum { ADD_FLAGS = 2, REMOVE_FLAGS = 13, RESYNC_LIMIT = 14 };
enum { MONO_MIX = 0x4, QUIET = 0x20, NO_RESYNC = 0x80, FORCE_FLOAT = 0x400 };
enum { FLOAT_32 = 0x200 };
enum { DONE = -12, NEW_FORMAT = -11, OK = 0 };

static struct {
  int (*init)(void);
  void *(*create)(const char *decoder, int *error);
  void (*destroy)(void *handle);
  int (*set)(void *handle, int parameter, long value, double real_value);
  int (*open)(void *handle, int fd);
  int (*get_format)(void *handle, long *rate, int *channels, int *encoding);
  int (*read)(void *handle, void *buffer, size_t capacity, size_t *bytes);
  bool is_loaded;
} lib;

static void load_once(void) {
  static const struct {
    const char *name;
    void *pointer;
  } functions[] = {{"mpg123_init", (void *)&lib.init},      {"mpg123_new", (void *)&lib.create},
                   {"mpg123_delete", (void *)&lib.destroy}, {"mpg123_param", (void *)&lib.set},
                   {"mpg123_open_fd", (void *)&lib.open},   {"mpg123_getformat", (void *)&lib.get_format},
                   {"mpg123_read", (void *)&lib.read}};
  void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
  for (size_t i = 0; i < NNTC_COUNT(functions); i++) {
    void *symbol = library ? dlsym(library, functions[i].name) : NULL;
    if (!symbol) return;
    memcpy(functions[i].pointer, (const void *)&symbol, sizeof symbol);
  }
  lib.is_loaded = lib.init() == OK;
}

nntc_status nntc_mp3_open(int fd, nntc_mp3_decoder *decoder) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_once);
  if (!lib.is_loaded) return NNTC_FAIL(NNTC_IO_ERROR, "cannot load " LIBRARY);
  void *handle = decoder->handle = lib.create(NULL, NULL);
  if (!handle) return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  long rate;
  int channels, encoding;
  if (lib.set(handle, ADD_FLAGS, QUIET | MONO_MIX | FORCE_FLOAT, 0) != OK || lib.open(handle, fd) != OK ||
      lib.get_format(handle, &rate, &channels, &encoding) != OK || channels != 1 || encoding != FLOAT_32) {
    return NNTC_FAIL(NNTC_BAD_DATA, "cannot decode it as MP3");
  }
  decoder->sample_rate = (int)rate;
  (void)lib.set(handle, ADD_FLAGS, NO_RESYNC, 0);
  return NNTC_OK;
}

void nntc_mp3_close(nntc_mp3_decoder *decoder) {
  if (decoder->handle) lib.destroy(decoder->handle);
  decoder->handle = NULL;
}

/* Bytes that are no frame are damage if frames follow them, and otherwise a tag or padding. */
nntc_status nntc_mp3_read(nntc_mp3_decoder *decoder, float *samples, int64_t capacity, int64_t *count) {
  const size_t room = (size_t)capacity * sizeof *samples;
  size_t bytes = 0;
  const int result = lib.read(decoder->handle, samples, room, &bytes);
  *count = (int64_t)(bytes / sizeof *samples);
  if (result == OK || result == DONE) return NNTC_OK;
  if (result == NEW_FORMAT) return NNTC_FAIL(NNTC_BAD_DATA, "its sample rate changes partway");
  float next;
  (void)lib.set(decoder->handle, REMOVE_FLAGS, NO_RESYNC, 0);
  (void)lib.set(decoder->handle, RESYNC_LIMIT, -1, 0);
  const int after = lib.read(decoder->handle, &next, sizeof next, &bytes);
  if (!bytes && after != NEW_FORMAT) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the file is damaged: not all of its MP3 frames can be read");
}
