#include "nntrainer-c/formats/npz.h"

#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/stream.h"

enum { END_BYTES = 22, LOCATOR_BYTES = 20, ZIP64_END_BYTES = 56, ENTRY_BYTES = 46, LOCAL_BYTES = 30 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED = 1, ZIP64_EXTRA_ID = 1, CHUNK_BYTES = 8192 };

typedef struct {
  char name[256];
  int64_t flags, method, crc;
  int64_t bytes, compressed_bytes, offset; /* In the order of ZIP64's fields. */
} member;

static nntc_status fail_damaged(void) { return NNTC_FAIL(NNTC_BAD_DATA, "the archive is damaged or cut short"); }

/* Reads a little-endian integer, capped so that the sum of a few cannot overflow. */
static int64_t number_at(const unsigned char *at, size_t bytes) {
  uint64_t number = 0;
  memcpy(&number, at, bytes);
  return number < INT64_MAX / 8 ? (int64_t)number : INT64_MAX / 8;
}

static nntc_status find_directory(const nntc_extent *archive, int64_t *offset, int64_t *entries) {
  unsigned char tail[CHUNK_BYTES], zip64_end[ZIP64_END_BYTES];
  const int64_t count = nntc_min(archive->bytes, sizeof tail);
  NNTC_TRY(nntc_read_at(archive->fd, archive->bytes - count, tail, (size_t)count));
  int64_t at = count - END_BYTES;
  while (at >= 0 && memcmp(tail + at, "PK\5\6", 4) != 0) at--;
  if (at < 0) return fail_damaged();
  *entries = number_at(tail + at + 10, 2);
  *offset = number_at(tail + at + 16, 4);
  if (at < LOCATOR_BYTES || memcmp(tail + at - LOCATOR_BYTES, "PK\6\7", 4) != 0) return NNTC_OK;
  NNTC_TRY(nntc_read_at(archive->fd, number_at(tail + at - LOCATOR_BYTES + 8, 8), zip64_end, sizeof zip64_end));
  *entries = number_at(zip64_end + 32, 8);
  *offset = number_at(zip64_end + 48, 8);
  return NNTC_OK;
}

/* A size that does not fit 32 bits is all ones, and is found among the extra fields. */
static nntc_status read_zip64_sizes(int fd, int64_t at, int64_t end, member *m) {
  unsigned char field[8];
  for (; at + 4 <= end; at += 4 + number_at(field + 2, 2)) {
    NNTC_TRY(nntc_read_at(fd, at, field, 4));
    if (number_at(field, 2) == ZIP64_EXTRA_ID) break;
  }
  int64_t *const sizes[] = {&m->bytes, &m->compressed_bytes, &m->offset};
  at += 4;
  for (size_t i = 0; i < NNTC_COUNT(sizes) && at < end; i++) {
    if (*sizes[i] != UINT32_MAX) continue;
    NNTC_TRY(nntc_read_at(fd, at, field, sizeof field));
    *sizes[i] = number_at(field, sizeof field);
    at += sizeof field;
  }
  return NNTC_OK;
}

static nntc_status read_entry(int fd, int64_t *at, member *m) {
  unsigned char entry[ENTRY_BYTES];
  NNTC_TRY(nntc_read_at(fd, *at, entry, sizeof entry));
  if (memcmp(entry, "PK\1\2", 4) != 0) return fail_damaged();
  const int64_t name_bytes = number_at(entry + 28, 2), extra = *at + ENTRY_BYTES + name_bytes;
  const int64_t extra_end = extra + number_at(entry + 30, 2);
  *m = (member){.flags = number_at(entry + 8, 2),
                .method = number_at(entry + 10, 2),
                .crc = number_at(entry + 16, 4),
                .compressed_bytes = number_at(entry + 20, 4),
                .bytes = number_at(entry + 24, 4),
                .offset = number_at(entry + 42, 4)};
  NNTC_TRY(nntc_read_at(fd, *at + ENTRY_BYTES, m->name, (size_t)nntc_min(name_bytes, sizeof m->name - 1)));
  if (nntc_ends_with(m->name, ".npy")) m->name[strlen(m->name) - strlen(".npy")] = '\0';
  *at = extra_end + number_at(entry + 32, 2);
  return read_zip64_sizes(fd, extra, extra_end, m);
}

static nntc_status find_member(const nntc_extent *archive, const char *name, member *m) {
  int64_t at, entries;
  char listing[NNTC_MESSAGE_BYTES / 2] = "";
  NNTC_TRY(find_directory(archive, &at, &entries));
  for (int64_t i = 0; i < entries; i++) {
    NNTC_TRY(read_entry(archive->fd, &at, m));
    if (*name ? strcmp(m->name, name) == 0 : entries == 1) return NNTC_OK;
    nntc_list_item(listing, sizeof listing, ", ", m->name);
  }
  return NNTC_FAIL(NNTC_BAD_DATA, "name one of its arrays, as in FILE.npz:NAME; it holds %s", listing);
}

static nntc_status inflate_member(nntc_stream *stream, int64_t bytes, int to) {
  NNTC_TRY_IN(nntc_check_space(to, (uint64_t)bytes), "inflating it into TMPDIR");
  for (int64_t written = 0, count = 1; count; written += count) {
    const nntc_status status = nntc_stream_fetch(stream);
    count = stream->end - stream->at;
    if (status == NNTC_BAD_DATA || written + count > bytes) return fail_damaged();
    NNTC_TRY(status);
    NNTC_TRY_IN(nntc_write_at(to, written, stream->at, (size_t)count), "inflating it into TMPDIR");
  }
  return NNTC_OK;
}

static nntc_status decompress(nntc_extent *part, const member *m) {
  nntc_stream stream = {{part->fd, .start = m->offset, .bytes = m->compressed_bytes}, NNTC_DEFLATED};
  *part = (nntc_extent){-1, .bytes = m->bytes};
  nntc_status status = nntc_open_temporary(&part->fd);
  if (status == NNTC_OK) status = inflate_member(&stream, m->bytes, part->fd);
  nntc_stream_reset(&stream);
  nntc_close(&stream.from.fd);
  return status;
}

nntc_status nntc_npz_select(nntc_extent *part, const char *name) {
  member m;
  unsigned char local[LOCAL_BYTES];
  NNTC_TRY(find_member(part, name, &m));
  if ((m.flags & ENCRYPTED) || (m.method != STORED && m.method != DEFLATED)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is encrypted, or compressed in a way that NumPy does not use");
  }
  NNTC_TRY(nntc_read_at(part->fd, m.offset, local, sizeof local));
  m.offset += LOCAL_BYTES + number_at(local + 26, 2) + number_at(local + 28, 2);
  *part = (nntc_extent){part->fd, .start = m.offset, .bytes = m.bytes};
  if (m.method == DEFLATED) NNTC_TRY(decompress(part, &m));
  uint32_t crc = 0;
  NNTC_TRY(nntc_extent_checksum(part, 0, &crc));
  return crc == m.crc ? NNTC_OK : fail_damaged();
}
