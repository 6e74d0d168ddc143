#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/data/images/image.h"
#include "nntrainer-c/data/images/masks.h"

/* libpng allocates whatever length an EXIF chunk states, before it reads any of it. */
enum { MAX_CHUNK = 8 << 20 };

typedef struct {
  nntc_stream *file;
  nntc_resampler *resampler;
  nntc_mask *mask;    /* If it is not null, the pixels go there, as they are stored. */
  nntc_status status; /* The first failure. */
} png_client;

/* Records allocation failures, some of which libpng ignores, such as that of the EXIF chunk. */
static png_voidp allocate(png_structp png, png_alloc_size_t bytes) {
  png_client *client = png_get_mem_ptr(png);
  if (bytes > MAX_CHUNK) {
    client->status = NNTC_FAIL(NNTC_BAD_DATA, "a chunk of this PNG is larger than %d MiB", MAX_CHUNK >> 20);
    return NULL;
  }
  void *block = malloc(bytes);
  if (!block) client->status = NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  return block;
}

static void release(png_structp png, png_voidp block) { free(block); }

static void read_bytes(png_structp png, png_bytep into, size_t count) {
  png_client *client = png_get_io_ptr(png);
  nntc_stream *file = client->file;
  for (size_t done = 0, run; done < count; done += run, file->at += run) {
    if (client->status == NNTC_OK && file->at == file->end) client->status = nntc_stream_fetch_more(file);
    if (client->status != NNTC_OK) png_longjmp(png, 1);
    run = (size_t)nntc_min((int64_t)(count - done), file->end - file->at);
    memcpy(into + done, file->at, run);
  }
}

static void on_error(png_structp png, png_const_charp message) {
  png_client *client = png_get_error_ptr(png);
  if (client->status == NNTC_OK) client->status = NNTC_FAIL(NNTC_BAD_DATA, "cannot decode this PNG: %s", message);
  png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) {}

static int orientation_of(png_structp png, png_infop info) {
#ifdef PNG_READ_eXIf_SUPPORTED
  png_bytep exif;
  png_uint_32 bytes;
  if (png_get_eXIf_1(png, info, &bytes, &exif)) return nntc_exif_orientation(exif, bytes);
#endif
  return 1;
}

/* The passes of an interlaced image are added as they come, since merging them would take all of it in memory. */
static nntc_status read_pass(png_structp png, const png_client *client, nntc_pixel_row row, int64_t rows_apart) {
  nntc_resampler *resampler = client->resampler;
  for (; row.x < resampler->across.pixels && row.y < resampler->down.pixels; row.y += rows_apart) {
    png_read_row(png, resampler->row_buffer, NULL);
    if (client->mask) {
      NNTC_TRY(nntc_mask_add(client->mask, row));
    } else {
      nntc_resampler_add(resampler, row);
    }
  }
  return NNTC_OK;
}

static nntc_status begin(png_structp png, png_infop info, const png_client *client) {
  const int64_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
  if (client->mask) {
    png_set_packing(png);
    return nntc_mask_begin(client->mask, width, height);
  }
  png_set_expand(png);
  NNTC_TRY(nntc_resampler_fit(client->resampler, width, height, orientation_of(png, info)));
  return nntc_resampler_begin(client->resampler, 1);
}

static nntc_status decode(png_structp png, png_infop info, const png_client *client) {
  png_read_info(png, info);
  NNTC_TRY(begin(png, info, client));
  png_read_update_info(png, info);
  nntc_pixel_row row = {client->resampler->row_buffer, png_get_channels(png, info), png_get_bit_depth(png, info) == 16,
                        .step = 1};
  if (png_get_interlace_type(png, info) == PNG_INTERLACE_NONE) return read_pass(png, client, row, 1);
  for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; pass++) {
    row.y = PNG_PASS_START_ROW(pass);
    row.x = PNG_PASS_START_COL(pass);
    row.step = PNG_PASS_COL_OFFSET(pass);
    NNTC_TRY(read_pass(png, client, row, PNG_PASS_ROW_OFFSET(pass)));
  }
  return NNTC_OK;
}

static nntc_status try_decoding(png_structp png, png_infop info, png_client *client) {
  if (setjmp(png_jmpbuf(png))) return NNTC_BAD_DATA;
  png_set_read_fn(png, client, read_bytes);
  /* Texts and profiles are of no use, and may be large. A failed check of the pixels must not be a mere warning. */
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  return decode(png, info, client);
}

static nntc_status decode_for(png_client client) {
  png_structp png =
      png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &client, on_error, on_warning, &client, allocate, release);
  png_infop info = png ? png_create_info_struct(png) : NULL;
  const nntc_status status = info ? try_decoding(png, info, &client) : NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  png_destroy_read_struct(&png, &info, NULL);
  return client.status != NNTC_OK ? client.status : status;
}

nntc_status nntc_decode_png(nntc_stream *file, nntc_resampler *resampler) {
  return decode_for((png_client){file, resampler});
}

nntc_status nntc_decode_png_mask(nntc_stream *file, nntc_mask *mask) {
  return decode_for((png_client){file, &mask->image, mask});
}
