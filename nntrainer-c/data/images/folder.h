/* Finds the images in a folder. */
#ifndef NNTC_DATA_IMAGES_FOLDER_H
#define NNTC_DATA_IMAGES_FOLDER_H

#include <stdint.h>

#include "base/region.h"

typedef struct {
  const char *path;
  int64_t tag; /* The caller may use this freely. */
} nntc_image_file;

typedef NNTC_LIST(nntc_image_file) nntc_image_files;

/* Appends the images at any depth, each folder's entries in the byte order of their names. A path that is an image
 * gives itself. Hidden files are ignored, and other files that are not images cause one warning. */
nntc_status nntc_find_images(const char *path, nntc_region *region, nntc_image_files *found);

bool nntc_is_folder(const char *path);

#endif
