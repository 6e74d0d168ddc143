#include "nntrainer-c/data/images/jpeg_paging.h"

#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/formats/io.h"

enum { MAX_PIXELS_IN_MEMORY = 1 << 19 };

/* The rows of blocks of one component. libjpeg leaves this struct to its memory manager. */
typedef struct {
  JBLOCKARRAY window; /* The rows last asked for. */
  JDIMENSION first, count;
  bool is_changed;
  JDIMENSION rows_written;
  int64_t offset;
  size_t row_bytes;
} paged_array;

static void check_or_abort(j_common_ptr decoder, nntc_status status) {
  nntc_jpeg_client *client = decoder->client_data;
  if (status == NNTC_OK) return;
  nntc_error_context("decoding a large progressive JPEG in TMPDIR");
  client->status = status;
  longjmp(client->on_failure, 1);
}

static jvirt_barray_ptr request(j_common_ptr decoder, int pool, boolean zeroed, JDIMENSION blocks, JDIMENSION rows,
                                JDIMENSION most_at_once) {
  nntc_jpeg_client *client = decoder->client_data;
  if (client->fd < 0) check_or_abort(decoder, nntc_open_temporary(&client->fd));
  paged_array *array = decoder->mem->alloc_small(decoder, pool, sizeof *array);
  *array = (paged_array){decoder->mem->alloc_barray(decoder, pool, blocks, most_at_once), .offset = client->file_bytes,
                         .row_bytes = blocks * sizeof(JBLOCK)};
  client->file_bytes += (int64_t)array->row_bytes * rows;
  return (jvirt_barray_ptr)array;
}

static JBLOCKARRAY fetch(j_common_ptr decoder, jvirt_barray_ptr handle, JDIMENSION first, JDIMENSION count,
                         boolean writable) {
  paged_array *array = (paged_array *)handle;
  const int fd = ((const nntc_jpeg_client *)decoder->client_data)->fd;
  const size_t bytes = array->row_bytes;
  for (JDIMENSION i = 0, row = array->first; array->is_changed && i < array->count; i++, row++) {
    check_or_abort(decoder, nntc_write_at(fd, array->offset + row * (int64_t)bytes, array->window[i], bytes));
    array->rows_written = (JDIMENSION)nntc_max(array->rows_written, row + 1);
  }
  for (JDIMENSION i = 0, row = first; i < count; i++, row++) {
    if (row < array->rows_written) {
      check_or_abort(decoder, nntc_read_at(fd, array->offset + row * (int64_t)bytes, array->window[i], bytes));
    } else {
      memset(array->window[i], 0, bytes);
    }
  }
  array->first = first;
  array->count = count;
  array->is_changed = writable;
  return array->window;
}

void nntc_jpeg_page_coefficients(j_decompress_ptr decoder) {
  if ((int64_t)decoder->image_width * decoder->image_height <= MAX_PIXELS_IN_MEMORY) return;
  decoder->mem->request_virt_barray = request;
  decoder->mem->access_virt_barray = fetch;
}
