/* The containers of sound files, which are known by their first bytes. */
#ifndef NNTC_DATA_AUDIO_CONTAINERS_H
#define NNTC_DATA_AUDIO_CONTAINERS_H

#include "nntrainer-c/data/folder.h"
#include "nntrainer-c/formats/extent.h"

extern const nntc_media_type nntc_sound_files;

/* Fails if the file ends before the samples that its container announces. libsndfile would read what is there. */
nntc_status nntc_check_sound_is_whole(const nntc_extent *file);

/* Tells whether the file holds MP3 frames: bare, behind an ID3 tag, or in a WAV file. */
nntc_status nntc_sound_is_mp3(const nntc_extent *file, bool *is_mp3);

#endif
