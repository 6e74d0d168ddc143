/* The readers of sample files in a build without -Ddatasets. The kinds keep their keys, so that a model's sections
 * still parse, and frames are still resized and normalized as [train_set] says. */
#include "nntrainer-c/data/array.h"
#include "nntrainer-c/data/detect_kind.h"

static nntc_status refuse(void) {
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "this build reads no arrays, tables, images or sounds; build with -Ddatasets=enabled");
}

static nntc_status refuse_to_open(nntc_dataset *dataset) { return refuse(); }

static nntc_status refuse_to_measure(const nntc_data_source *source, const nntc_shape_request *request,
                                     nntc_region *work, nntc_shape *shape) {
  return refuse();
}

const nntc_data_kind nntc_data_npy = {"npy", NNTC_FILE_PER_PORT, refuse_to_open, .measure = refuse_to_measure};
const nntc_data_kind nntc_data_idx = {"idx", NNTC_FILE_PER_PORT, refuse_to_open, .measure = refuse_to_measure};
const nntc_data_kind nntc_data_file = {"file", NNTC_ONE_FILE, refuse_to_open};
const nntc_data_kind nntc_data_csv = {"csv", NNTC_ONE_FILE, refuse_to_open, .keys = nntc_table_keys,
                                      .measure = refuse_to_measure};
const nntc_data_kind nntc_data_dir = {"dir", NNTC_ONE_FILE, refuse_to_open, .keys = nntc_image_keys,
                                      .measure = refuse_to_measure};
const nntc_data_kind nntc_data_audio = {"audio", NNTC_ONE_FILE, refuse_to_open, .keys = nntc_audio_keys,
                                        .measure = refuse_to_measure};

nntc_status nntc_detect_data_kind(const char *path, bool takes_sound, const nntc_data_kind **kind) { return refuse(); }

nntc_status nntc_array_open(nntc_array *array, const nntc_context *context, const char *path) { return refuse(); }

void nntc_array_close(nntc_array *array) {}
