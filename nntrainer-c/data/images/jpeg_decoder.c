#include <math.h>

#include "nntrainer-c/data/images/image.h"
#include "nntrainer-c/data/images/jpeg_paging.h"
#include "nntrainer-c/formats/io.h"

/* After jpeglib.h, which it needs. */
#include <jerror.h>

/* Each scan passes over the whole image. Encoders write about ten. */
enum { MAX_SCANS = 100, EXIF_MARKER = JPEG_APP0 + 1, MAX_DIVISOR = 8 };

static void abort_decoding(j_common_ptr decoder, nntc_status status) {
  nntc_jpeg_client *client = decoder->client_data;
  client->status = status;
  longjmp(client->on_failure, 1);
}

static void on_error(j_common_ptr decoder) {
  const int code = decoder->err->msg_code;
  char message[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, message);
  abort_decoding(decoder, NNTC_FAIL(code == JERR_OUT_OF_MEMORY ? NNTC_NO_MEMORY : NNTC_BAD_DATA,
                                    "cannot decode this JPEG: %s", message));
}

/* After most warnings libjpeg continues with invented pixels. Cameras cause the others in valid images. */
static void on_message(j_common_ptr decoder, int level) {
  const int code = decoder->err->msg_code;
  const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL ||
                        code == JWRN_ADOBE_XFORM;
  if (level < 0 && !harmless) on_error(decoder);
}

static void on_progress(j_common_ptr decoder) {
  if (((j_decompress_ptr)decoder)->input_scan_number <= MAX_SCANS) return;
  abort_decoding(decoder, NNTC_FAIL(NNTC_BAD_DATA, "this JPEG has more than %d scans", MAX_SCANS));
}

static boolean fetch_bytes(j_decompress_ptr decoder) {
  nntc_stream *file = ((nntc_jpeg_client *)decoder->client_data)->file;
  const nntc_status status = nntc_stream_fetch_more(file);
  if (status != NNTC_OK) abort_decoding((j_common_ptr)decoder, status);
  decoder->src->next_input_byte = file->at;
  decoder->src->bytes_in_buffer = (size_t)(file->end - file->at);
  return TRUE;
}

static void skip_bytes(j_decompress_ptr decoder, long count) {
  struct jpeg_source_mgr *source = decoder->src;
  for (; count > (long)source->bytes_in_buffer; fetch_bytes(decoder)) count -= (long)source->bytes_in_buffer;
  if (count <= 0) return;
  source->next_input_byte += count;
  source->bytes_in_buffer -= (size_t)count;
}

static void do_nothing(j_decompress_ptr decoder) {}

static unsigned char next_byte(j_decompress_ptr decoder) {
  if (!decoder->src->bytes_in_buffer) fetch_bytes(decoder);
  decoder->src->bytes_in_buffer--;
  return *decoder->src->next_input_byte++;
}

/* libjpeg could save these markers, but phones fill them with megabytes of depth maps too. */
static boolean read_exif_marker(j_decompress_ptr decoder) {
  static const unsigned char name[6] = "Exif";
  nntc_jpeg_client *client = decoder->client_data;
  size_t left = (size_t)next_byte(decoder) << 8, matched = 0;
  left |= next_byte(decoder);
  for (left -= left < 2 ? left : 2; left && matched < sizeof name; matched++) {
    left--;
    if (next_byte(decoder) != name[matched]) break;
  }
  if (matched < sizeof name || client->orientation) {
    skip_bytes(decoder, (long)left);
    return TRUE;
  }
  unsigned char *exif = decoder->mem->alloc_large((j_common_ptr)decoder, JPOOL_IMAGE, left + 1);
  for (size_t i = 0; i < left; i++) exif[i] = next_byte(decoder);
  client->orientation = nntc_exif_orientation(exif, left);
  return TRUE;
}

/* Converts in place. Adobe's files store CMYK inverted. */
static void cmyk_to_rgb(unsigned char *row, size_t pixels, bool inverted) {
  const int flip = inverted ? 0 : UINT8_MAX;
  for (size_t x = 0; x < pixels; x++) {
    const int light = row[4 * x + 3] ^ flip;
    for (size_t i = 0; i < 3; i++) {
      row[3 * x + i] = (unsigned char)(((row[4 * x + i] ^ flip) * light + 127) / UINT8_MAX);
    }
  }
}

static nntc_status decode(j_decompress_ptr decoder, nntc_resampler *resampler) {
  const nntc_jpeg_client *client = decoder->client_data;
  jpeg_set_marker_processor(decoder, EXIF_MARKER, read_exif_marker);
  jpeg_read_header(decoder, TRUE);
  NNTC_TRY(nntc_resampler_fit(resampler, decoder->image_width, decoder->image_height,
                              client->orientation ? client->orientation : 1));
  /* libjpeg's downscaling saves time but is coarse, so the last factor of 3 is left to the resampler. */
  int divisor = MAX_DIVISOR;
  while (divisor > 1 && 3 * divisor > fmin(resampler->across.step, resampler->down.step)) divisor /= 2;
  NNTC_TRY(nntc_resampler_begin(resampler, divisor));
  decoder->scale_num = 1;
  decoder->scale_denom = (unsigned)divisor;
  nntc_jpeg_page_coefficients(decoder);
  jpeg_start_decompress(decoder);

  const bool is_cmyk = decoder->out_color_space == JCS_CMYK;
  if (decoder->out_color_space == JCS_UNKNOWN || decoder->output_width != resampler->across.pixels) {
    return NNTC_FAIL(NNTC_BAD_DATA, "cannot decode this JPEG: it is not grey, RGB or CMYK");
  }
  nntc_pixel_row row = {resampler->row_buffer, is_cmyk ? 3 : decoder->output_components, .step = 1};
  for (; row.y < decoder->output_height; row.y++) {
    jpeg_read_scanlines(decoder, &resampler->row_buffer, 1);
    if (is_cmyk) cmyk_to_rgb(resampler->row_buffer, decoder->output_width, decoder->saw_Adobe_marker);
    nntc_resampler_add(resampler, row);
  }
  return NNTC_OK;
}

static void try_decoding(j_decompress_ptr decoder, nntc_jpeg_client *client, nntc_resampler *resampler) {
  struct jpeg_progress_mgr progress = {on_progress};
  struct jpeg_source_mgr source = {NULL, 0, do_nothing, fetch_bytes, skip_bytes, jpeg_resync_to_restart, do_nothing};
  if (setjmp(client->on_failure)) return;
  jpeg_create_decompress(decoder);
  decoder->progress = &progress;
  decoder->src = &source;
  client->status = decode(decoder, resampler);
}

nntc_status nntc_decode_jpeg(nntc_stream *file, nntc_resampler *resampler) {
  struct jpeg_error_mgr errors;
  nntc_jpeg_client client = {file, .fd = -1};
  struct jpeg_decompress_struct decoder = {.err = jpeg_std_error(&errors), .client_data = &client};
  errors.error_exit = on_error;
  errors.emit_message = on_message;
  try_decoding(&decoder, &client, resampler);
  jpeg_destroy_decompress(&decoder);
  nntc_close(&client.fd);
  return client.status;
}
