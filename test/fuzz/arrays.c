/* .npy, .npz and IDX files, plain or gzipped, as inputs and as labels; and NNTrainer's raw floats. */
#include <string.h>
#include <zlib.h>

#include "nntrainer-c/data/array.h"
#include "test/fuzz/harness.h"

enum { LARGEST_SAMPLE = 4096 };

static size_t number_at(const unsigned char *at, size_t bytes) {
  uint32_t number = 0;
  memcpy(&number, at, bytes);
  return number;
}

/* Gives each stored member of an archive the CRC of its bytes. */
static void seal_archive(fuzz_bytes zip) {
  enum { ENTRY_BYTES = 46, LOCAL_BYTES = 30 };
  for (unsigned char *entry = zip.at; entry + ENTRY_BYTES <= zip.at + zip.count; entry++) {
    if (memcmp(entry, "PK\1\2", 4) != 0 || number_at(entry + 10, 2)) continue;
    const size_t local = number_at(entry + 42, 4), bytes = number_at(entry + 24, 4);
    if (local + LOCAL_BYTES > zip.count) continue;
    const size_t start = local + LOCAL_BYTES + number_at(zip.at + local + 26, 2) + number_at(zip.at + local + 28, 2);
    if (start + bytes > zip.count) continue;
    const uint32_t crc = (uint32_t)crc32(0, zip.at + start, (uInt)bytes);
    memcpy(entry + 16, &crc, sizeof crc);
  }
}

static nntc_port port_of(nntc_shape shape, nntc_label_kind kind) {
  return (nntc_port){{"port", shape, nntc_shape_elements(&shape)}, kind, &nntc_dtype_fp32};
}

static void read_as(const nntc_data_kind *kind, const char *path, nntc_port input, nntc_port label) {
  nntc_schema schema = {.region.context = fuzz_context()};
  const nntc_data_source source = {kind,
                                   {&input, 1},
                                   {&label, !!label.label},
                                   &path,
                                   &path,
                                   .options = &nntc_default_data_options,
                                   .schema = &schema};
  fuzz_read_dataset(&source);
}

/* The ports follow the array, or else hardly any would fit. */
static void read_array(const char *path, nntc_label_kind label, bool has_indices) {
  nntc_array array;
  if (!SUCCEEDS(nntc_array_open(&array, fuzz_context(), path))) return;
  const int64_t elements = array.sample_elements;
  const nntc_shape shape = array.sample_shape.rank ? array.sample_shape : NNTC_SHAPE(1);
  const nntc_data_kind *kind = array.format == NNTC_ARRAY_NPY ? &nntc_data_npy : &nntc_data_arrays;
  nntc_array_close(&array);
  if (elements > LARGEST_SAMPLE) return;
  read_as(kind, path, port_of(shape, NNTC_NO_LABEL), port_of(has_indices ? NNTC_SHAPE(elements, 3) : shape, label));
}

void fuzz(fuzz_bytes input) {
  enum { PLAIN, GZIPPED, MEMBER, RAW, WAYS };
  const size_t way = fuzz_choose(&input, WAYS);
  const nntc_label_kind label = (nntc_label_kind)fuzz_choose(&input, NNTC_LABEL_BINARY + 1);
  const bool has_indices = fuzz_choose(&input, 2);
  seal_archive(input);
  (way == GZIPPED ? fuzz_write_gzipped : fuzz_write)("data.npz", input);
  if (way == RAW) {
    read_as(&nntc_data_file, "data.npz", port_of(NNTC_SHAPE(1, 1, 2), NNTC_NO_LABEL), port_of(NNTC_SHAPE(1), label));
  } else {
    read_array(way == MEMBER ? "data.npz:x" : "data.npz", label, has_indices);
  }
}
