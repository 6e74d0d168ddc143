/* BMP, PNG and JPEG, with their EXIF, in a folder of classes and as masks. After two choices comes a line with a
 * class's name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "test/fuzz/harness.h"

static size_t big_endian_at(const unsigned char *at, size_t bytes) {
  size_t number = 0;
  while (bytes--) number = number << 8 | *at++;
  return number;
}

static void put_big_endian(FILE *file, size_t number) {
  for (int shift = 24; shift >= 0; shift -= 8) CHECK(fputc((int)(number >> shift & 0xff), file) != EOF);
}

static void write_chunk(FILE *file, const unsigned char *name, const unsigned char *data, size_t bytes) {
  put_big_endian(file, bytes);
  CHECK(fwrite(name, 1, 4, file) == 4 && fwrite(data, 1, bytes, file) == bytes);
  put_big_endian(file, crc32(crc32(0, name, 4), data, (uInt)bytes));
}

/* Each whole chunk gets its CRC. One called ROWS holds plain rows, and is compressed into an IDAT. */
static void write_sealed_png(const char *path, fuzz_bytes png) {
  enum { SIGNATURE = 8, AROUND = 12 };
  FILE *file = fopen(path, "wb");
  CHECK(file && fwrite(png.at, 1, SIGNATURE, file) == SIGNATURE);
  size_t at = SIGNATURE;
  for (size_t bytes; at + AROUND <= png.count && at + AROUND + (bytes = big_endian_at(png.at + at, 4)) <= png.count;
       at += AROUND + bytes) {
    const unsigned char *name = png.at + at + 4, *data = name + 4;
    if (memcmp(name, "ROWS", 4) != 0) {
      write_chunk(file, name, data, bytes);
      continue;
    }
    uLongf packed_bytes = compressBound(bytes);
    Bytef *packed = malloc(packed_bytes);
    CHECK(packed && compress2(packed, &packed_bytes, data, bytes, Z_NO_COMPRESSION) == Z_OK);
    write_chunk(file, (const unsigned char *)"IDAT", packed, packed_bytes);
    free(packed);
  }
  CHECK(fwrite(png.at + at, 1, png.count - at, file) == png.count - at && fclose(file) == 0);
}

/* A few bytes of JPEG can hold as many pixels as are allowed, which are sound but take seconds. */
static bool is_slow_jpeg(fuzz_bytes jpeg) {
  for (const unsigned char *at = jpeg.at; jpeg.at[0] == 0xff && at + 9 <= jpeg.at + jpeg.count; at++) {
    const bool starts_frame = at[0] == 0xff && (at[1] & 0xf0) == 0xc0 && at[1] != 0xc4 && at[1] != 0xcc;
    const size_t pixels = big_endian_at(at + 5, 2) * big_endian_at(at + 7, 2);
    if (starts_frame && pixels > 1 << 20 && pixels <= 1 << 28) return true;
  }
  return false;
}

/* The image serves as its own mask. */
static void read_as_mask(const char *path, nntc_data_source source) {
  const char *root = "masks";
  CHECK(mkdir(root, 0700) == 0 && link(path, "masks/image.png") == 0);
  nntc_port label = {{"label", NNTC_SHAPE(1, 3, 5), 15},
                     NNTC_LABEL_CATEGORICAL,
                     &nntc_dtype_int32,
                     .indices = 70000,
                     .axes_after_classes = 2};
  source.label_ports.items = &label;
  source.input_paths = source.label_paths = &root;
  fuzz_read_dataset(&source);
}

void fuzz(fuzz_bytes input) {
  static const nntc_shape shapes[] = {{3, {3, 4, 5}}, {3, {1, 2, 1}}, {3, {1, 9, 7}}, {3, {3, 2, 2}}};
  const nntc_shape shape = FUZZ_PICK(&input, shapes);
  nntc_data_options options = nntc_default_data_options;
  options.resize = fuzz_choose(&input, 2) ? NNTC_STRETCH : NNTC_CROP;
  fuzz_bytes line = fuzz_take(&input, '\n');
  const fuzz_bytes name = fuzz_take(&line, '/');
  if (is_slow_jpeg(input)) return;

  char path[256];
  const char *root = "set";
  const int length = snprintf(path, sizeof path, "%s/c%.200s", root, (char *)name.at);
  CHECK(mkdir(root, 0700) == 0 && mkdir(path, 0700) == 0);
  (void)snprintf(path + length, sizeof path - (size_t)length, "/image");
  (input.count > 8 && memcmp(input.at, "\x89PNG", 4) == 0 ? write_sealed_png : fuzz_write)(path, input);

  nntc_port port = {{"image", shape, nntc_shape_elements(&shape)}, .dtype = &nntc_dtype_fp32};
  nntc_port label = {{"label", NNTC_SHAPE(1, 1, 2), 2}, NNTC_LABEL_CATEGORICAL, &nntc_dtype_fp32};
  nntc_schema schema = {.region.context = fuzz_context()};
  const nntc_data_source source = {&nntc_data_dir,      {&port, 1},        {&label, 1},   &root,
                                   .options = &options, .schema = &schema, .trains = true};
  fuzz_read_dataset(&source);
  nntc_schema_clear(&schema);
  read_as_mask(path, source);
  nntc_schema_clear(&schema);
}
