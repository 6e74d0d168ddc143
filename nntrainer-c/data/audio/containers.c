#include "nntrainer-c/data/audio/containers.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/formats/io.h"

enum { HEAD_BYTES = 64, MAX_CHUNKS = 1000 };

typedef struct container container;

/* Gives the offset at which the container says that its samples end. It leaves that alone where it cannot tell. */
typedef nntc_status end_finder(const container *format, const nntc_extent *file, const unsigned char *head,
                               uint64_t *end);

struct container {
  char magic[8], form[5]; /* The form, if there is one, follows at offset 8. */
  char samples_id[5];
  uint8_t first_chunk, id_bytes, size_bytes, alignment;
  bool is_big_endian, size_counts_header;
  end_finder *find_end; /* It is null where the decoder notices a cut. */
};

/* Bytes beyond the end of the file read as zeros. */
static nntc_status read_padded(const nntc_extent *file, int64_t offset, unsigned char *bytes, int64_t count) {
  memset(bytes, 0, (size_t)count);
  if (offset >= file->bytes) return NNTC_OK;
  return nntc_extent_read(file, offset, bytes, (size_t)nntc_min(count, file->bytes - offset));
}

static uint64_t number_at(const unsigned char *bytes, int count, bool is_big_endian) {
  uint64_t number = 0;
  for (int i = 0; i < count; i++) number = number << 8 | bytes[is_big_endian ? i : count - 1 - i];
  return number;
}

/* A program that writes to a pipe cannot go back to fill in the size, and leaves one near the largest. */
static bool is_placeholder(uint64_t size) {
  return (size >= 0x7f000000 && size <= 0x80000000) || size == UINT32_MAX || size > INT64_MAX / 2;
}

static nntc_status end_of_chunk(const container *format, const nntc_extent *file, const unsigned char *head,
                                uint64_t *end) {
  const int header_bytes = format->id_bytes + format->size_bytes;
  int64_t at = format->first_chunk;
  for (int chunk = 0; chunk < MAX_CHUNKS && at + header_bytes <= file->bytes; chunk++) {
    unsigned char header[HEAD_BYTES];
    NNTC_TRY(read_padded(file, at, header, header_bytes));
    uint64_t size = number_at(header + format->id_bytes, format->size_bytes, format->is_big_endian);
    const bool has_samples = memcmp(header, format->samples_id, 4) == 0;
    if (has_samples && memcmp(head + 12, "ds64", 4) == 0) size = number_at(head + 28, 8, false);
    if (is_placeholder(size)) break;
    at += (int64_t)size + (format->size_counts_header ? 0 : header_bytes);
    if (has_samples) {
      *end = (uint64_t)at;
      break;
    }
    at = nntc_round_up(at, format->alignment);
  }
  return NNTC_OK;
}

static nntc_status end_of_au(const container *format, const nntc_extent *file, const unsigned char *head,
                             uint64_t *end) {
  const uint64_t size = number_at(head + 8, 4, format->is_big_endian);
  if (!is_placeholder(size)) *end = number_at(head + 4, 4, format->is_big_endian) + size;
  return NNTC_OK;
}

/* The header is text, of which the first 1024 bytes hold the usual fields. */
static nntc_status end_of_sphere(const container *format, const nntc_extent *file, const unsigned char *head,
                                 uint64_t *end) {
  static const char fields[][20] = {"sample_count -i ", "sample_n_bytes -i ", "channel_count -i "};
  enum { HEADER_BYTES = 1024 };
  char text[HEADER_BYTES + 1] = "";
  NNTC_TRY(read_padded(file, 0, (unsigned char *)text, HEADER_BYTES));
  uint64_t size = 1;
  for (size_t i = 0; i < NNTC_COUNT(fields); i++) {
    const char *at = strstr(text, fields[i]);
    if (!at) return NNTC_OK;
    uint64_t number = 0;
    for (at += strlen(fields[i]); nntc_is_digit(*at); at++) number = 10 * number + (uint64_t)(*at - '0');
    size *= number;
  }
  *end = HEADER_BYTES + size;
  return NNTC_OK;
}

/* Each page has a table of the sizes of its segments. */
static nntc_status end_of_pages(const container *format, const nntc_extent *file, const unsigned char *head,
                                uint64_t *end) {
  enum { HEADER_BYTES = 27 };
  for (*end = 0; *end < (uint64_t)file->bytes;) {
    unsigned char header[HEADER_BYTES + UINT8_MAX];
    NNTC_TRY(read_padded(file, (int64_t)*end, header, sizeof header));
    if (memcmp(header, format->magic, 4) != 0) break;
    *end += HEADER_BYTES;
    for (int i = 0; i < header[HEADER_BYTES - 1]; i++) *end += 1U + header[HEADER_BYTES + i];
  }
  return NNTC_OK;
}

static int64_t id3_tag_bytes(const unsigned char *head) {
  enum { HEADER_BYTES = 10 };
  if (memcmp(head, "ID3", 3) != 0) return 0;
  return HEADER_BYTES + (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]);
}

/* Encoders put the size of the stream into its first frame, which may follow an ID3 tag. */
static nntc_status end_of_mp3(const container *format, const nntc_extent *file, const unsigned char *head,
                              uint64_t *end) {
  enum { HAS_FRAMES = 1, HAS_BYTES = 2 };
  unsigned char frame[HEAD_BYTES];
  NNTC_TRY(read_padded(file, id3_tag_bytes(head), frame, sizeof frame));
  for (const unsigned char *tag = frame; tag + 16 <= frame + sizeof frame; tag++) {
    if ((memcmp(tag, "Xing", 4) != 0 && memcmp(tag, "Info", 4) != 0) || !(tag[7] & HAS_BYTES)) continue;
    *end = number_at(tag + (tag[7] & HAS_FRAMES ? 12 : 8), 4, true);
  }
  return NNTC_OK;
}

static const container containers[] = {
    {"RIFF", "WAVE", "data", 12, 4, 4, 2, .find_end = end_of_chunk},
    {"RF64", "WAVE", "data", 12, 4, 4, 2, .find_end = end_of_chunk},
    {"RIFX", "WAVE", "data", 12, 4, 4, 2, .is_big_endian = true, .find_end = end_of_chunk},
    {"FORM", "AIF", "SSND", 12, 4, 4, 2, .is_big_endian = true, .find_end = end_of_chunk},
    {"caff", "desc", "data", 8, 4, 8, 1, .is_big_endian = true, .find_end = end_of_chunk},
    {"riff.\x91", "", "data", 40, 16, 8, 8, .size_counts_header = true, .find_end = end_of_chunk},
    {".snd", .is_big_endian = true, .find_end = end_of_au},
    {"dns.", .find_end = end_of_au},
    {"NIST_1A", .find_end = end_of_sphere},
    {"OggS", .find_end = end_of_pages},
    {"ID3", .find_end = end_of_mp3},
    {"fLaC"},
};

static bool starts_with(const unsigned char *bytes, const char *text) { return memcmp(bytes, text, strlen(text)) == 0; }

/* An MP3 file without a tag starts with 11 set bits, the version, and the code of layer III. */
static const container *find_container(const unsigned char *head) {
  static const container bare_mp3 = {.find_end = end_of_mp3};
  for (const container *format = containers; format < containers + NNTC_COUNT(containers); format++) {
    if (starts_with(head, format->magic) && starts_with(head + 8, format->form)) return format;
  }
  return head[0] == 0xff && (head[1] & 0xe6) == 0xe2 ? &bare_mp3 : NULL;
}

nntc_status nntc_check_sound_is_whole(const nntc_extent *file) {
  unsigned char head[HEAD_BYTES];
  uint64_t end = 0;
  NNTC_TRY(read_padded(file, 0, head, sizeof head));
  const container *format = find_container(head);
  if (!format) return NNTC_FAIL(NNTC_BAD_DATA, "it is not %s", nntc_sound_files.description);
  if (format->find_end) NNTC_TRY(format->find_end(format, file, head, &end));
  if (end <= (uint64_t)file->bytes) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short: it has %" PRId64 " bytes, but its samples run to %" PRIu64,
                   file->bytes, end);
}

nntc_status nntc_sound_is_mp3(const nntc_extent *file, bool *is_mp3) {
  enum { WAVE_FORMAT_MP3 = 0x55 };
  unsigned char head[HEAD_BYTES];
  NNTC_TRY(read_padded(file, 0, head, sizeof head));
  NNTC_TRY(read_padded(file, id3_tag_bytes(head), head, sizeof head));
  const container *format = find_container(head);
  const bool is_wrapped = starts_with(head + 8, "WAVEfmt ") && number_at(head + 20, 2, false) == WAVE_FORMAT_MP3;
  *is_mp3 = !format || format->find_end == end_of_mp3 || is_wrapped;
  return NNTC_OK;
}

static nntc_status is_sound(const char *path, bool *is_of_kind) {
  nntc_extent file = {0};
  unsigned char head[HEAD_BYTES];
  NNTC_TRY(nntc_open_for_reading(path, &file.fd, &file.bytes));
  const nntc_status status = read_padded(&file, 0, head, sizeof head);
  nntc_close(&file.fd);
  *is_of_kind = find_container(head);
  if (file.bytes || !nntc_is_named_as(&nntc_sound_files, path)) return status;
  return NNTC_FAIL(NNTC_BAD_DATA, "the file is empty");
}

static const char *const endings[] = {".wav",  ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif",
                                      ".aiff", ".aifc", ".caf",  ".au",  ".w64", ".sph",  NULL};

const nntc_media_type nntc_sound_files = {"sound files", "a WAV, FLAC, Ogg, MP3, AIFF, CAF, AU or SPHERE file", endings,
                                          is_sound};
