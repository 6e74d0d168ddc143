#include "nntrainer-c/formats/checkpoint_slots.h"

#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/io.h"
#include "base/sizes.h"

/* Each record has a block of the disk to itself, so that a torn write cannot reach the other. */
enum { BLOCK_BYTES = 4096, SLOT_RECORDS = 2, FIRST_SLOT = SLOT_RECORDS * BLOCK_BYTES };

static const char slots_signature[8] = {'n', 'n', 't', 'c', 'r', 'u', 'n', '1'};

typedef struct {
  char signature[sizeof slots_signature];
  nntc_checkpoint_slot slot;
  uint64_t crc; /* Of the slot. */
} slot_record;

static uint64_t slot_crc(const nntc_checkpoint_slot *slot) { return crc32(0, (const Bytef *)slot, sizeof *slot); }

static bool is_valid_record(const slot_record *record) {
  const nntc_checkpoint_slot *slot = &record->slot;
  const uint64_t all = (uint64_t)slot->number | (uint64_t)slot->offset | (uint64_t)slot->bytes;
  return record->crc == slot_crc(slot) && all < UINT64_C(1) << 60 && slot->offset >= FIRST_SLOT;
}

nntc_status nntc_slots_find_latest(const nntc_extent *file, bool *has_slots, nntc_checkpoint_slot *latest) {
  *has_slots = false;
  *latest = (nntc_checkpoint_slot){0};
  for (int64_t at = 0; at < FIRST_SLOT && at + (int64_t)sizeof(slot_record) <= file->bytes; at += BLOCK_BYTES) {
    slot_record record;
    NNTC_TRY(nntc_extent_read(file, at, &record, sizeof record));
    const bool is_record = memcmp(record.signature, slots_signature, sizeof slots_signature) == 0;
    /* A safetensors file may hold any bytes in the place of the second record. */
    if (!is_record && !at && ((const char *)&record)[sizeof(uint64_t)] == '{') return NNTC_OK;
    /* A power cut can leave the file as long as its first record, but without that record's bytes. */
    *has_slots |= is_record || (file->bytes == sizeof record && memcmp(&record, &(slot_record){0}, sizeof record) == 0);
    if (is_record && is_valid_record(&record) && record.slot.number > latest->number) *latest = record.slot;
  }
  return NNTC_OK;
}

nntc_status nntc_slots_choose_next(const nntc_extent *file, int64_t bytes, nntc_checkpoint_slot *next) {
  bool has_slots;
  nntc_checkpoint_slot latest;
  NNTC_TRY(nntc_slots_find_latest(file, &has_slots, &latest));
  if (file->bytes && !has_slots) {
    return NNTC_FAIL(NNTC_IO_ERROR, "its file is neither empty nor one of checkpoints that were saved to a descriptor");
  }
  const bool fits_before = !latest.number || FIRST_SLOT + bytes <= latest.offset;
  const int64_t end = nntc_min(latest.offset + latest.bytes, file->bytes);
  const int64_t offset = fits_before ? FIRST_SLOT : nntc_round_up(nntc_max(end, FIRST_SLOT), BLOCK_BYTES);
  *next = (nntc_checkpoint_slot){latest.number + 1, offset, bytes};
  return NNTC_OK;
}

static nntc_status write_record(int fd, nntc_checkpoint_slot slot) {
  slot_record record = {.slot = slot, .crc = slot_crc(&slot)};
  memcpy(record.signature, slots_signature, sizeof slots_signature);
  NNTC_TRY(nntc_write_at(fd, slot.number % SLOT_RECORDS * BLOCK_BYTES, &record, sizeof record));
  return nntc_sync_file(fd);
}

/* A record of no checkpoint shows what the file is, should the first one never be finished. A later one overwrites the
 * checkpoint before the latest, so the latest's record must be on disk: its writer may have been killed before syncing.
 */
nntc_status nntc_slots_begin(int fd, const nntc_checkpoint_slot *next) {
  return next->number == 1 ? write_record(fd, (nntc_checkpoint_slot){0}) : nntc_sync_file(fd);
}

nntc_status nntc_slots_commit(int fd, const nntc_checkpoint_slot *next) {
  NNTC_TRY(nntc_sync_file(fd));
  NNTC_TRY(write_record(fd, *next));
  /* Whatever follows is outdated. It does no harm where it cannot be cut off. */
  const int ignored = ftruncate(fd, (off_t)(next->offset + next->bytes));
  (void)ignored;
  return NNTC_OK;
}
