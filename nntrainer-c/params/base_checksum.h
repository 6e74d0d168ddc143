/* A file of what was trained holds checksums of the frozen weights that it lacks, and so fits no other base. */
#ifndef NNTC_PARAMS_BASE_CHECKSUM_H
#define NNTC_PARAMS_BASE_CHECKSUM_H

#include "nntrainer-c/formats/tensor_writer.h"
#include "nntrainer-c/params/weight_sources.h"

/* "nntc.base.<name>": "<checksum> <checksum> <dtype>", of the weight as it was loaded and as it was held. A checksum is
 * "<dtype>:<values>". */

/* "nntc.origin.<name>": "<checksum>". A file records what a weight was converted from. */
#define NNTC_ORIGIN_KEY_PREFIX "nntc.origin."
/* "nntc.trained.<name>": "1". In either kind of file, the weight was trained before it was frozen. */
#define NNTC_TRAINED_KEY_PREFIX "nntc.trained."

/* Whether a file of trained weights omits the parameter. Here and below, a null `from` means that the weights are in
 * the model's memory. */
static inline bool nntc_is_base(const nntc_parameters *parameters, const nntc_weight_sources *from, size_t index) {
  const nntc_parameter *parameter = &parameters->list.items[index];
  return parameter->frozen && !(from ? from->by_parameter[index].was_trained : parameter->was_trained);
}

nntc_status nntc_record_base_checksums(const nntc_parameters *parameters, const nntc_weight_sources *from,
                                       nntc_region *region, nntc_metadata *metadata);
nntc_status nntc_record_trained(const nntc_parameters *parameters, nntc_region *region, nntc_metadata *metadata);

/* Whether a parameter in memory keeps its origin. Others are never rounded, and may change without a training step. */
static inline bool nntc_keeps_origin(const nntc_parameter *parameter) {
  return parameter->frozen || nntc_role_is_quantized(parameter->spec->role);
}

/* Gives the checksum of a weight in memory before any conversion. */
nntc_status nntc_origin_of(nntc_parameter *parameter, nntc_weight_checksum *checksum);

/* Records what a weight was converted from, unless saving it in the format of `saved` keeps its first values. */
nntc_status nntc_record_origin(nntc_parameter *parameter, nntc_weight_source *from, const nntc_tensor *saved,
                               nntc_region *region, nntc_metadata *metadata);

/* Gives the text that a file, which may be null, has under the prefix and a weight's name; or null. */
nntc_status nntc_find_weight_metadata(nntc_weight_sources *s, const nntc_weight_file *file, const char *prefix,
                                      const char *name, const char **text);

/* Whether the file holds a checksum of that weight, and the model's memory cannot serve or has other values. */
nntc_status nntc_needs_base_weight(nntc_weight_sources *sources, const nntc_source_file *file,
                                   nntc_parameter *parameter, bool memory_serves, bool *is_needed);

/* Warns if a base, now that it is loaded, does not have the very values that a checkpoint was trained over. */
void nntc_report_other_rounding(const nntc_weight_sources *sources, const nntc_parameters *parameters);

/* Whether the file holds a checksum of that weight. */
nntc_status nntc_has_base_checksum(nntc_weight_sources *sources, const nntc_source_file *file,
                                   const nntc_parameter *parameter, bool *has_base_checksum);

/* Takes from the files' metadata what each weight was converted from, and whether it was trained. */
nntc_status nntc_read_origins(nntc_weight_sources *sources, const nntc_parameters *parameters);

typedef struct {
  nntc_source values;
  nntc_running_crc *crc;
} nntc_checksummed_source;

/* Wraps `values`, which are those of `from`, so that nntc_check_base need not read them again. */
nntc_source nntc_checksum_while_reading(const nntc_parameter *parameter, nntc_weight_source *from, nntc_source values,
                                        nntc_checksummed_source *wrapper);

/* Takes the checksums of the frozen weights that the files supply, and fails if a file was trained over other ones. A
 * converted weight counts as the one that it was converted from. */
nntc_status nntc_check_base(nntc_weight_sources *sources, const nntc_parameters *parameters);

/* The format that a supplied weight was held in while its adapters were trained. The tensor gets no memory. */
nntc_status nntc_format_as_trained(const nntc_context *context, const nntc_parameter *parameter,
                                   const nntc_weight_source *from, nntc_tensor *tensor);

#endif
