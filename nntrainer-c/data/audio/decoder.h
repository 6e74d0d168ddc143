/* Decodes sound files with libsndfile or as MP3, and resamples them with libsamplerate. Messages leave out the path. */
#ifndef NNTC_DATA_AUDIO_DECODER_H
#define NNTC_DATA_AUDIO_DECODER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
  int64_t frames, sample_rate; /* A frame is one sample of each channel. */
  bool is_compressed;
} nntc_sound_info;

/* Fails for a file that is empty or cut short. */
nntc_status nntc_sound_inspect(const char *path, nntc_sound_info *info);

/* Gives the start of the mean of the channels at that rate, followed by zeros if the sound is shorter. */
nntc_status nntc_sound_read(const char *path, int64_t sample_rate, float *waveform, int64_t length);

#endif
