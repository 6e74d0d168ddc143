/* The samples of one split, checked against the model's inputs and labels. Each kind of source is one constant struct,
 * plus one line in the list in dataset.c. */
#ifndef NNTC_DATA_DATASET_H
#define NNTC_DATA_DATASET_H

#include "graph/module.h"
#include "nntc/file.h"
#include "nntc/plan.h"
#include "nntrainer-c/data/options.h"
#include "nntrainer-c/data/ports.h"
#include "nntrainer-c/frontends/ini/document.h"
#include "nntrainer-c/params/schema.h"
#include "tensor/integer/fixed_point.h"

typedef struct nntc_dataset nntc_dataset;
typedef struct nntc_data_source nntc_data_source;

/* The shape of a window of T rows and W elements: 1:1:T*W, 1:T:W or W:1:T. */
typedef enum { NNTC_FLAT_WINDOW, NNTC_TIME_FIRST, NNTC_CHANNELS_FIRST } nntc_window_layout;

/* Asks for the shape of one input before there is a module. The ports have only their layers and indices, and the
 * others than that one their elements. */
typedef struct {
  nntc_ports inputs;
  size_t port;
  nntc_window_layout window_layout;
} nntc_shape_request;

typedef enum { NNTC_NO_FILES, NNTC_ONE_FILE, NNTC_FILE_PER_PORT } nntc_data_files;

typedef struct {
  const char *name;
  nntc_data_files files;
  nntc_status (*open)(nntc_dataset *dataset); /* Sets the state, and the number of samples if it is known. */
  void (*close)(nntc_dataset *dataset);       /* May be null. It follows a failed opening too, given a state. */
  /* Reads one sample as floats, into an array for each port. */
  nntc_status (*read)(const nntc_dataset *dataset, int64_t sample, float *const *inputs, float *const *labels);
  /* Only streams, whose length is unknown, have this. It fetches the next samples, up to a batch. */
  nntc_status (*fetch)(const nntc_dataset *dataset, int64_t *count, bool *ends);
  const char *const
      *keys; /* The kind's option keys, null-terminated. Only a kind with some uses the schema when it opens. */
  const char *(*name_sample)(const nntc_dataset *dataset, int64_t sample); /* May be null. */
  /* May be null. Where a sample's input is stored, so that it can be standardized before it is rounded to fp32. */
  nntc_elements (*locate_input)(const nntc_dataset *dataset, int64_t sample, size_t port);
  /* May be null. Finds the shape of a sample of [train_set]. The source has no module and no label ports, and its
   * schema is an empty one that is thrown away. */
  nntc_status (*measure)(const nntc_data_source *source, const nntc_shape_request *request, nntc_region *work,
                         nntc_shape *shape);
  /* May be null. One input of the sample that was read last, before it was rounded to fp32, or null if it never had
   * more precision. */
  const double *(*exact_input)(const nntc_dataset *dataset, size_t port);
  /* May be null. Reads only a sample's labels, where its inputs would be slow to read. */
  nntc_status (*read_labels)(const nntc_dataset *dataset, int64_t sample, float *const *labels);
  /* May be null. The length at which a batch can hold the sample. `read` pads the sample to the dataset's length, and
   * the batch takes the start of that. */
  nntc_status (*sample_length)(const nntc_dataset *dataset, int64_t sample, int64_t *length);
} nntc_data_kind;

/* nntc_data_arrays accepts both npy and IDX, and has no name. */
extern const nntc_data_kind nntc_data_npy, nntc_data_idx, nntc_data_csv, nntc_data_dir, nntc_data_audio, nntc_data_file,
    nntc_data_generator, nntc_data_text, nntc_data_arrays;

/* The names of the kinds, ending with null, and the kind with the name at an index. */
extern const char *const nntc_data_kind_names[];
const nntc_data_kind *nntc_data_kind_at(int index);

/* The paths must outlive the dataset. */
struct nntc_data_source {
  const nntc_data_kind *kind;
  nntc_ports input_ports, label_ports;
  const char *const *input_paths, *const *label_paths;
  nntc_generator generator;
  int64_t batch_size;
  const nntc_data_options *options;
  nntc_schema *schema; /* The model's schema. */
  bool trains;         /* This is the training set, to which the schema is fitted. */
  /* The module that owns the ports. Once the dataset is open, both are at the length of its samples. */
  const nntc_module *module;
  double hold_out; /* The share of the samples that is held out for validation, and the seed that chooses them. */
  uint64_t seed;
  bool has_new_head; /* The last layer is untrained, so the units or classes of its outputs can still be chosen. */
  const char *text;  /* If it is not null, the rows of a table, in place of its file. */
  const char *tokenizer_path, *backbone_path; /* For text. Either may be null. */
  const struct nntc_bundle *bundle;           /* For text: the model's, or null. */
  const nntc_file *backbone_file;             /* The file or folder of that path, which may be only a name. */
};

/* Starts zeroed, which is closed. */
struct nntc_dataset {
  nntc_region region;
  nntc_data_source source;
  void *state;
  float **rows; /* By port, the inputs first: the sample that was read last, as floats. */
  /* The model's label ports, if the source's have been replaced by one-hot ports. Else null. */
  nntc_port *index_labels;
  int64_t samples;  /* 0 for a stream. */
  int64_t held_out; /* If the dataset has chosen the samples to hold out, which come last, their number. Else 0. */
  bool has_classes; /* The first label is stored as class indices, rather than values shaped like the output. */
  nntc_interval first_labels; /* The range of that label as it is stored, where opening has seen it all. */
};

/* Opens a dataset, which takes ownership of the region. The region may be empty or hold the paths. */
nntc_status nntc_dataset_open(nntc_dataset *dataset, nntc_region region, const nntc_data_source *source);
/* Initializes a dataset without opening its source; the caller sets the state. */
nntc_status nntc_dataset_init(nntc_dataset *dataset, nntc_region region, const nntc_data_source *source);
void nntc_dataset_close(nntc_dataset *dataset);

/* Sets the sequence length of the samples. A kind must call it before it reads the ports' shapes. */
nntc_status nntc_dataset_set_length(nntc_dataset *dataset, int64_t length);

static inline nntc_sizes nntc_dataset_sizes(const nntc_dataset *dataset, int64_t batch) {
  return (nntc_sizes){batch, dataset->source.module->max_sizes.length};
}

/* Declares that a port of class indices has its labels stored one-hot. The source then has a float port shaped like the
 * output. */
nntc_status nntc_dataset_expect_one_hot(nntc_dataset *dataset, size_t label);

/* Returns the label ports as the model declares them. */
static inline nntc_ports nntc_dataset_label_ports(const nntc_dataset *dataset) {
  const nntc_ports stored = dataset->source.label_ports;
  return dataset->index_labels ? (nntc_ports){dataset->index_labels, stored.count} : stored;
}

/* Puts a sample into row `row` of each port's batch. Labels are converted between class indices and one-hot rows. */
nntc_status nntc_dataset_read(const nntc_dataset *dataset, int64_t sample, int64_t row, const nntc_tensor *inputs,
                              const nntc_tensor *labels);

/* Does the same for row 0, but may leave the inputs as they are. */
nntc_status nntc_dataset_read_labels(const nntc_dataset *dataset, int64_t sample, const nntc_tensor *inputs,
                                     const nntc_tensor *labels);

/* Applies nntc_check_samples to one sample of each port. */
nntc_status nntc_check_row(const nntc_data_source *source, int64_t sample, float *const *inputs, float *const *labels);

/* Validates one stored label, which is a class index or a target value. */
nntc_status nntc_check_label(const nntc_port *port, bool is_index, float label);

static inline void nntc_track_label_range(nntc_dataset *dataset, float label) {
  if (label == (float)NNTC_IGNORE_INDEX && nntc_port_has_class_indices(dataset->source.label_ports.items)) return;
  if (label < dataset->first_labels.low) dataset->first_labels.low = label;
  if (label > dataset->first_labels.high) dataset->first_labels.high = label;
}

/* Reads one sample of each port from fp32 that lies back to back in a file. */
nntc_status nntc_read_ports(int fd, int64_t offset, nntc_ports ports, float *const *rows);

/* Whether images are stretched rather than cropped: as the options say, or else as the weights were trained. */
bool nntc_stretches_images(const nntc_data_options *options, const nntc_schema *schema);

/* Fails unless the values are finite, and on the scale of PCM from -1 to 1. */
nntc_status nntc_check_waveform(const float *values, int64_t count);

/* Applies the schema's image normalization and standardization to one row of each port's batch. The dataset that the
 * sample was read from may be null. */
nntc_status nntc_preprocess_row(const nntc_schema *schema, nntc_ports inputs, const nntc_dataset *dataset,
                                int64_t sample, int64_t row, const nntc_tensor *batches);

#endif
