/* Numbering the classes that a dataset names, so that a name keeps its output from one set, or run, to the next. */
#ifndef NNTC_DATA_CLASSES_H
#define NNTC_DATA_CLASSES_H

#include "nntrainer-c/data/dataset.h"

typedef struct {
  const char *name;
  int64_t seen_index; /* How many were met before it. */
} nntc_class;

/* The names met so far, in byte order. Starts zeroed. */
typedef struct {
  NNTC_LIST(nntc_class) seen;
  int64_t *numbers; /* By seen_index, once they are numbered. */
} nntc_classes;

/* How many an output tells apart. A lone value stands for two. */
int64_t nntc_class_capacity(const nntc_port *port);

/* The classes that the section lists, or else those that the model knows. */
nntc_texts nntc_known_classes(const nntc_data_source *source);

/* Fails as soon as there are more than the first label has room for. */
nntc_status nntc_classes_add(nntc_classes *classes, nntc_dataset *dataset, const char *name, int64_t *seen_index);

/* A training set adds to the model's classes. Any other must keep to them. */
nntc_status nntc_classes_assign_indices(nntc_classes *classes, nntc_dataset *dataset);

/* Checks the `classes` key, and has the model keep it. */
nntc_status nntc_store_listed_classes(nntc_dataset *dataset);

/* Fails for class indices that could as well be the numbers that name the model's classes. */
nntc_status nntc_check_class_indices(const nntc_dataset *dataset);

/* Whether each name is the number of its own output. */
bool nntc_classes_are_indices(nntc_texts names);

/* One row of a label. */
void nntc_write_class_label(const nntc_port *port, int64_t number, float *label);

#endif
