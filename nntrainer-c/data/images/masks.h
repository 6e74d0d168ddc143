/* The labels of segmentation: for each image, a PNG whose palette indices or grey levels are the pixels' classes. */
#ifndef NNTC_DATA_IMAGES_MASKS_H
#define NNTC_DATA_IMAGES_MASKS_H

#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/data/images/resampler.h"

/* Reads one mask as its rows arrive. It is cropped as its image is, and resized to the nearest pixel. */
typedef struct nntc_mask {
  nntc_resampler image; /* Where the mask would fall on the model's input. */
  const nntc_port *port;
  int64_t height, width; /* Of the label. */
  float *label;
  bool has_255, has_foreground; /* It has seen the value 255, and another above 0. */
} nntc_mask;

/* Fails unless the label has one class for each pixel. The resampler is that of the images. */
nntc_status nntc_mask_init(nntc_mask *mask, const nntc_dataset *dataset, const nntc_resampler *images);

/* Gives the path of an image's mask, which is the same below label_path as the image's below path, but ends in .png. */
nntc_status nntc_find_mask(nntc_dataset *dataset, const char *image, const char **mask);

/* The image, once it has been read, must have the mask's proportions. It may be null. */
nntc_status nntc_mask_read(nntc_mask *mask, const char *path, const nntc_resampler *image, float *label);

/* The PNG decoder calls these in their order. Its row buffer is that of mask->image. */
nntc_status nntc_mask_begin(nntc_mask *mask, int64_t width, int64_t height);
nntc_status nntc_mask_add(nntc_mask *mask, nntc_pixel_row row);

#endif
