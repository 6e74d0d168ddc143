/* NNTrainer's data files: samples of fp32 back to back, each its inputs and then its labels, with no header. */
#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/data/array_header.h"
#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/files/io.h"

typedef struct {
  int fd;
  int64_t input_bytes, sample_bytes;
} raw_file;

static int64_t bytes_of(nntc_ports ports) { return nntc_ports_elements(ports) * (int64_t)sizeof(float); }

/* Any four characters are also a float, so a table of numbers would train without a sign. */
static bool is_text(const unsigned char *start, size_t count) {
  bool has_separator = false;
  for (size_t i = 0; i < count; i++) {
    if (!nntc_is_space((char)start[i]) && (start[i] < ' ' || start[i] > '~')) return false;
    has_separator |= start[i] == '\n' || start[i] == ',';
  }
  return has_separator && count >= 32;
}

static nntc_status count_samples(nntc_dataset *dataset, raw_file *file, const char *path) {
  int64_t bytes;
  unsigned char start[4096] = "";
  NNTC_TRY(nntc_open_for_reading(path, &file->fd, &bytes));
  const size_t count = (size_t)nntc_min(bytes, sizeof start);
  NNTC_TRY(nntc_read_at(file->fd, 0, start, count));
  if (memcmp(start, NNTC_NPY_MAGIC, strlen(NNTC_NPY_MAGIC)) == 0) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is in the npy format, not raw floats");
  }
  if (is_text(start, count)) return NNTC_FAIL(NNTC_BAD_DATA, "it is text, not raw floats; a table needs type = csv");
  dataset->samples = bytes / file->sample_bytes;
  if (!dataset->samples) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its %" PRId64 " bytes hold no sample: one takes %" PRId64, bytes,
                     file->sample_bytes);
  }
  if (bytes % file->sample_bytes) {
    nntc_log(dataset->region.context,
             "%s: %" PRId64 " bytes are left over after %" PRId64 " samples of %" PRId64
             "; was it made for this model?",
             path, bytes % file->sample_bytes, dataset->samples, file->sample_bytes);
  }
  return NNTC_OK;
}

static nntc_status open_raw(nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  raw_file *file = dataset->state = NNTC_NEW(&dataset->region, raw_file, 1);
  if (!file) return NNTC_NO_MEMORY;
  *file = (raw_file){-1, bytes_of(source->input_ports), bytes_of(source->input_ports) + bytes_of(source->label_ports)};
  NNTC_TRY_IN(count_samples(dataset, file, source->input_paths[0]), "%s", source->input_paths[0]);
  return NNTC_OK;
}

static void close_raw(nntc_dataset *dataset) { nntc_close(&((raw_file *)dataset->state)->fd); }

static nntc_status read_raw(const nntc_dataset *dataset, int64_t sample, int64_t row, float *const *inputs,
                            float *const *labels) {
  const nntc_data_source *source = &dataset->source;
  const raw_file *file = dataset->state;
  const int64_t offset = sample * file->sample_bytes;
  nntc_status status = nntc_read_ports(file->fd, offset, source->input_ports, row, inputs);
  if (status == NNTC_OK)
    status = nntc_read_ports(file->fd, offset + file->input_bytes, source->label_ports, row, labels);
  if (status == NNTC_OK) status = nntc_check_row(source, sample, row, inputs, labels);
  if (status != NNTC_OK) nntc_error_context("%s", source->input_paths[0]);
  return status;
}

const nntc_data_kind nntc_data_file = {"file", NNTC_ONE_FILE, open_raw, close_raw, read_raw};
