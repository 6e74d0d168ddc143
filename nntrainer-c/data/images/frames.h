/* Makes samples of images that the application holds in memory, as an image folder does of its files. */
#ifndef NNTC_DATA_IMAGES_FRAMES_H
#define NNTC_DATA_IMAGES_FRAMES_H

#include "nntrainer-c/data/splits.h"

/* Checks that the module takes one image, and that the frames are well formed. Classes are checked unless null. */
nntc_status nntc_check_frames(const nntc_module *module, int64_t count, const nntc_frame *frames,
                              const int32_t *classes);

/* Writes one sample of that input. nntc_preprocess_row must follow, as it does for any array. */
nntc_status nntc_convert_frame(nntc_splits *splits, size_t input, const nntc_frame *frame, float *sample);

#endif
