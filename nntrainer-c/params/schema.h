/* What a model learns about its data besides weights, and keeps with them: the names of its classes and columns, and
 * how its inputs were prepared. */
#ifndef NNTC_PARAMS_SCHEMA_H
#define NNTC_PARAMS_SCHEMA_H

#include "base/keys.h"
#include "base/region.h"
#include "nntc/plan.h"
#include "nntrainer-c/params/table_encoding.h"

#define NNTC_SCHEMA_KEY "nntc.data"
#define NNTC_INPUT_RANGES_KEY "nntc.input_peaks"
#define NNTC_INPUT_KEY_PREFIX "nntc.input."

/* Input ranges are kept for this many ports, so that a step need not allocate. */
enum { NNTC_WATCHED_INPUTS = 8 };

/* The range of the training samples' largest magnitudes. Both ends are 0 until a sample other than zeros is seen. */
typedef struct {
  float least, most;
} nntc_input_range;

typedef struct {
  nntc_input_range of[NNTC_WATCHED_INPUTS]; /* By port. */
} nntc_input_ranges;

/* Each list may be empty. Start one with {.region.context = context}. */
typedef struct {
  nntc_region region;
  bool is_loaded; /* It was loaded with weights, and describes their inputs. */
  /* Its file states no revision. Those weights were trained on a standardization of values rounded to fp32, and take
   * arrays without the mean and deviation of images. */
  bool is_revision_1;
  nntc_texts classes;

  nntc_table_encoding table; /* How the cells of a table become the elements of the inputs. */
  nntc_texts columns;        /* The names of the encoding's columns. Without an encoding, each element is a column. */
  nntc_reals column_mean, column_deviation; /* One of each for every element of the inputs. */
  /* One of each for every element of the first output. A prediction is the output times the deviation plus the mean. */
  nntc_reals target_mean, target_deviation;
  bool is_target_fixed; /* The output layer came from a file, so the units of its values must not change. */

  const char *resize; /* Of images; may be null. */
  nntc_reals mean, deviation;

  int64_t sample_rate; /* Of sound, or 0. */

  nntc_input_ranges input_ranges; /* They have a key of their own, and a schema with only them is empty. */
} nntc_schema;

/* Empties the schema, which stays usable. */
void nntc_schema_clear(nntc_schema *schema);

bool nntc_schema_is_empty(const nntc_schema *schema);

/* Whether every sample gets the mean and deviation of images, whatever its source. */
static inline bool nntc_schema_normalizes_arrays(const nntc_schema *schema) {
  return (schema->mean.count || schema->deviation.count) && !schema->is_revision_1;
}

/* Whether an input takes images as H:W:C, as networks from TensorFlow do. The layers of INI files take only C:H:W. */
static inline bool nntc_image_is_channels_last(const nntc_port_info *input) {
  enum { MAX_CHANNELS = 4 };
  const int64_t *dims = input->shape.dims;
  return input->is_imported && input->shape.rank == 3 && dims[0] > MAX_CHANNELS && (dims[2] == 1 || dims[2] == 3);
}

static inline int64_t nntc_image_channels(const nntc_port_info *input) {
  return input->shape.dims[nntc_image_is_channels_last(input) ? 2 : 0];
}

/* These copy into the schema's region. */
nntc_status nntc_schema_keep_texts(nntc_schema *schema, nntc_texts *list, nntc_texts texts);
nntc_status nntc_schema_keep_reals(nntc_schema *schema, nntc_reals *list, nntc_reals reals);

/* Convert a schema to and from JSON. An empty schema's text is null. Parsing needs an empty schema. */
nntc_status nntc_schema_format(const nntc_schema *schema, nntc_region *region, const char **text);
nntc_status nntc_schema_parse(nntc_schema *schema, const char *text);

/* Gives the format version that a file with that text needs, or null if any will do. The text may be null. */
nntc_status nntc_schema_file_version(const nntc_context *context, const char *text, const char **version);

/* Converts JSON to compact text in the region, and releases it. Null JSON means that memory has run out. */
nntc_status nntc_json_to_text(json_t *value, nntc_region *region, const char **text);

/* The text is null if no range is known. Parsing takes ranges that are all zeros. */
nntc_status nntc_input_ranges_format(const nntc_input_ranges *ranges, nntc_region *region, const char **text);
nntc_status nntc_input_ranges_parse(nntc_input_ranges *ranges, nntc_region *region, const char *text);

#endif
