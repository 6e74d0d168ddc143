/* Decodes MP3 with libmpg123. libsndfile uses it too, but lets it print to stderr and skip over damage. */
#ifndef NNTC_DATA_AUDIO_MP3_DECODER_H
#define NNTC_DATA_AUDIO_MP3_DECODER_H

#include <stdint.h>

#include "base/error.h"

typedef struct {
  void *handle;
  int sample_rate;
} nntc_mp3_decoder;

/* The descriptor must be at the start of the file, and stay open. The caller closes the decoder, even on failure. */
nntc_status nntc_mp3_open(int fd, nntc_mp3_decoder *decoder);
void nntc_mp3_close(nntc_mp3_decoder *decoder);

/* Gives up to `capacity` further samples of the mean of the channels, and none at the end. */
nntc_status nntc_mp3_read(nntc_mp3_decoder *decoder, float *samples, int64_t capacity, int64_t *count);

#endif
