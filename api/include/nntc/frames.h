/* Camera frames and other images in memory. They are resized and normalized exactly as the files of an image folder
 * are (docs/data.md), for an input of 1:H:W or 3:H:W, or for an imported network's H:W:1 or H:W:3. */
#ifndef NNTC_FRAMES_H
#define NNTC_FRAMES_H

#include "nntc/run.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The bytes of a pixel, in the order of memory. As in a PNG file, an alpha below 255 is composited over white. */
typedef enum nntc_pixel_format { NNTC_GREY = 0, NNTC_RGB = 1, NNTC_RGBA = 2, NNTC_BGRA = 3 } nntc_pixel_format;

/* An image of any size, in HWC order and with the top row first. */
typedef struct nntc_frame {
  const uint8_t *pixels;
  int32_t width, height;
  int32_t row_stride; /* The bytes from one row to the next; 0 if rows have no padding. The last row needs none. */
  nntc_pixel_format format;
  int32_t rotation; /* The clockwise turn that makes it upright: 0, 90, 180 or 270 degrees. */
} nntc_frame;

/* Writes a frame as one sample of an input, in the form that the calls on arrays take. It serves models with several
 * inputs, or with labels that are no classes. A sample function or a generator may call it. */
NNTC_API nntc_status nntc_model_convert_frame(nntc_model *model, size_t input, const nntc_frame *frame, float *sample);

/* The calls below are for a model with one input. Each frame goes straight into the batch, with no copy in floats. */

/* Predicts as nntc_model_predict does. */
NNTC_API nntc_status nntc_model_predict_frames(nntc_model *model, int64_t count, const nntc_frame *frames,
                                               float *const *outputs);

/* Takes one step as nntc_model_train_batch does, with a class index for each frame. */
NNTC_API nntc_status nntc_model_train_frames(nntc_model *model, int64_t count, const nntc_frame *frames,
                                             const int32_t *classes, double *loss);

/* Gives the samples of a split as nntc_model_set_samples does. Both arrays are copied, but the pixels are not. */
NNTC_API nntc_status nntc_model_set_sample_frames(nntc_model *model, nntc_split split, int64_t count,
                                                  const nntc_frame *frames, const int32_t *classes);

#ifdef __cplusplus
}
#endif
#endif
