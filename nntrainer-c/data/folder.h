/* Finds the files of a dataset in a folder, where each class has a subfolder. */
#ifndef NNTC_DATA_FOLDER_H
#define NNTC_DATA_FOLDER_H

#include "nntrainer-c/data/classes.h"

/* The files that a dataset reads. They are known by their content. */
typedef struct {
  const char *plural, *description; /* For messages: "images", and "a PNG, JPEG or BMP". */
  const char *const *endings;       /* A file with such a name must be of the kind. The list ends with null. */
  nntc_status (*recognize)(const char *path, bool *is_of_kind);
} nntc_media_type;

/* The path is valid during the call. */
typedef nntc_status nntc_file_visitor(nntc_dataset *dataset, const char *path);

/* Visits the files at any depth below the dataset's path, each folder's entries in the byte order of their names. A
 * path that is a file gives itself. Hidden files are ignored, and files of other kinds cause one warning. */
nntc_status nntc_visit_files(nntc_dataset *dataset, const nntc_media_type *kind, nntc_file_visitor *visit);

bool nntc_is_named_as(const nntc_media_type *kind, const char *path);
bool nntc_is_folder(const char *path);

/* Fails unless the model takes one class for each sample, if it takes a label. `sample` is a noun with its article. */
nntc_status nntc_require_one_class(const nntc_data_source *source, const char *sample);

/* Records a file's class, which is the first folder on its path below the dataset's. */
nntc_status nntc_add_folder_class(nntc_classes *classes, nntc_dataset *dataset, const nntc_media_type *kind,
                                  const char *path, int64_t *seen_index);

/* Assigns the output indices, once all files are recorded. */
nntc_status nntc_number_folder_classes(nntc_classes *classes, nntc_dataset *dataset);

#endif
