/* Maps class names to output indices, which stay the same across splits and runs. */
#ifndef NNTC_DATA_CLASSES_H
#define NNTC_DATA_CLASSES_H

#include "nntrainer-c/data/dataset.h"

typedef struct {
  const char *name;
  int64_t seen_index; /* The position in order of first appearance. */
} nntc_class;

/* The class names seen so far, in byte order. It starts zeroed. */
typedef struct {
  NNTC_LIST(nntc_class) seen;
  int64_t *numbers; /* The output index of each class, by seen_index. */
} nntc_classes;

/* Returns the number of classes of a port. A single value stands for two. */
int64_t nntc_class_capacity(const nntc_port *port);

/* Returns the classes that the section lists, or else those that the model knows. */
nntc_texts nntc_known_classes(const nntc_data_source *source);

/* Records a class name. Fails if there are more classes than the first label port has. */
nntc_status nntc_classes_add(nntc_classes *classes, nntc_dataset *dataset, const char *name, int64_t *seen_index);

/* Assigns output indices. A training set may add classes to the schema; any other must use the known ones. */
nntc_status nntc_classes_assign_indices(nntc_classes *classes, nntc_dataset *dataset);

/* Validates the `classes` key, and stores it in the schema. */
nntc_status nntc_store_listed_classes(nntc_dataset *dataset);

/* Fails for class indices that could as well be the numbers that name the model's classes. */
nntc_status nntc_check_class_indices(const nntc_dataset *dataset);

/* Whether each name is the number of its own output. */
bool nntc_classes_are_indices(nntc_texts names);

/* Writes one row of a label: a class index, or a one-hot row. */
void nntc_write_class_label(const nntc_port *port, int64_t number, float *label);

#endif
