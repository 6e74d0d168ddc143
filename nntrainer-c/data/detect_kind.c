#include "nntrainer-c/data/detect_kind.h"

#include "base/text.h"
#include "nntrainer-c/data/audio/containers.h"
#include "nntrainer-c/data/folder.h"
#include "nntrainer-c/data/images/image.h"
#include "nntrainer-c/formats/io.h"

nntc_status nntc_detect_data_kind(const char *path, bool takes_sound, const nntc_data_kind **kind) {
  static const char *const table_endings[] = {".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz"};
  bool is_image = nntc_is_folder(path), is_sound = is_image && takes_sound;
  if (!is_image && !nntc_is_missing(path)) {
    NNTC_TRY_IN(nntc_is_image(path, &is_image), "%s", path);
    NNTC_TRY_IN(nntc_sound_files.recognize(path, &is_sound), "%s", path);
    is_sound |= !is_image && nntc_is_named_as(&nntc_sound_files, path);
  }
  *kind = is_image ? &nntc_data_dir : &nntc_data_arrays;
  if (is_sound) *kind = &nntc_data_audio;
  if (nntc_ends_with(path, ".jsonl")) *kind = &nntc_data_text;
  for (size_t i = 0; i < NNTC_COUNT(table_endings); i++) {
    if (nntc_ends_with(path, table_endings[i])) *kind = &nntc_data_csv;
  }
  return NNTC_OK;
}
