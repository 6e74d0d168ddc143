#include "test/fuzz/safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { SEALED, LAID_OUT_ANEW, AS_IT_IS, SEALINGS };
enum { LENGTH_BYTES = 8, MOST_DATA = 1 << 14 };

static json_int_t bytes_of(const json_t *tensor) {
  const char *dtype = json_string_value(json_object_get(tensor, "dtype"));
  const json_t *shape = json_object_get(tensor, "shape");
  double bytes = dtype ? fmax(strtod(dtype + strcspn(dtype, "123456789"), NULL) / 8, 1) : 0;
  for (size_t i = 0; i < json_array_size(shape); i++) bytes *= json_number_value(json_array_get(shape, i));
  return bytes >= 0 && bytes <= MOST_DATA ? (json_int_t)bytes : 0;
}

/* Makes the offsets suit the shapes and dtypes, so that those can change. Returns null or a text to free. */
static char *lay_out(const char *header, size_t *data_bytes) {
  json_t *tensors = json_loads(header, 0, NULL);
  json_int_t end = 0;
  for (void *at = json_object_iter(tensors); at; at = json_object_iter_next(tensors, at)) {
    json_t *tensor = json_object_iter_value(at);
    if (!json_object_get(tensor, "shape")) continue;
    const json_int_t begin = end;
    end += bytes_of(tensor);
    json_object_set_new(tensor, "data_offsets", json_pack("[II]", begin, end));
  }
  char *text = end <= MOST_DATA ? json_dumps(tensors, JSON_COMPACT) : NULL;
  if (text) *data_bytes = (size_t)end;
  json_decref(tensors);
  return text;
}

static void write_sealed(const char *path, const char *header, fuzz_bytes data, size_t data_bytes) {
  const uint64_t length = strlen(header);
  const fuzz_bytes file = {calloc(LENGTH_BYTES + length + data_bytes + 1, 1), LENGTH_BYTES + length + data_bytes};
  CHECK(file.at);
  memcpy(file.at, &length, LENGTH_BYTES);
  unsigned char *end = (unsigned char *)stpcpy((char *)file.at + LENGTH_BYTES, header);
  char *checksum = strstr((char *)file.at + LENGTH_BYTES, "crc32:"), digits[9];
  const bool has_digits = checksum && strlen(checksum += strlen("crc32:")) >= 8;
  for (size_t i = 0; data.count && i < data_bytes; i++) end[i] = data.at[i % data.count];
  if (has_digits) {
    memset(checksum, '0', 8);
    (void)snprintf(digits, sizeof digits, "%08" PRIx32, (uint32_t)crc32(0, file.at, (uInt)file.count));
    memcpy(checksum, digits, 8);
  }
  fuzz_write(path, file);
  free(file.at);
}

void fuzz_write_safetensors(const char *path, fuzz_bytes input) {
  const size_t sealing = fuzz_choose(&input, SEALINGS);
  if (sealing == AS_IT_IS) {
    fuzz_write(path, input);
    return;
  }
  const char *header = (char *)fuzz_take(&input, '\0').at;
  size_t data_bytes = input.count;
  char *laid_out = sealing == LAID_OUT_ANEW ? lay_out(header, &data_bytes) : NULL;
  write_sealed(path, laid_out ? laid_out : header, input, data_bytes);
  free(laid_out);
}

void fuzz_add_safetensors_seed(size_t first_choice, size_t second_choice, const char *path) {
  const fuzz_bytes file = fuzz_read(path);
  uint64_t length;
  memcpy(&length, file.at, LENGTH_BYTES);
  memmove(file.at + LENGTH_BYTES - 1, file.at + LENGTH_BYTES, length);
  file.at[LENGTH_BYTES - 1 + length] = '\0';
  const unsigned char choices[] = {(unsigned char)first_choice, (unsigned char)second_choice, LAID_OUT_ANEW};
  fuzz_add_seed(choices, sizeof choices, (fuzz_bytes){file.at + LENGTH_BYTES - 1, file.count - LENGTH_BYTES + 1});
  free(file.at);
}
