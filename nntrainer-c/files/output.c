#include "nntrainer-c/files/output.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "nntrainer-c/files/base_tie.h"
#include "nntrainer-c/files/io.h"
#include "nntrainer-c/files/tensor_writer.h"

/* Within one run, weights have diverged if their loss or their largest magnitude has grown so many times. */
enum { DIVERGED_LOSS = 10, DIVERGED_WEIGHT = 1000 };
static const double SMALL_LOSS = 0.05; /* Below it, a loss jumps by such factors in sound runs too. */

enum { START_BYTES = 4096, MOST_BACKUPS = 10000 };

/* A file that is in the way. */
typedef struct {
  bool exists, has_format; /* The second says that it is in the format of the output. */
  int64_t bytes;
  nntc_known_file known;
  nntc_contents contents;
  bool is_exact; /* It holds in a float dtype what the output would round. */
} old_file;

static bool starts_with(const char *start, const char *signature) {
  return strncmp(start, signature, strlen(signature)) == 0;
}

static bool is_safetensors(const char *start) { return memcmp(start + 4, "\0\0\0\0{", 5) == 0; }

static bool is_text(const char *start, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) {
    if ((unsigned char)start[i] < ' ' && !nntc_is_space(start[i])) return false;
  }
  return strchr(start, '\n') != NULL;
}

/* A .bin file has no header, so it is known only by what it is not. */
static bool may_be_bin(const char *start, size_t bytes) {
  static const char signatures[][7] = {"\x93NUMPY", "PK\3\4", "\x1f\x8b\x08", "\x89PNG", "\xff\xd8\xff"};
  for (size_t i = 0; i < NNTC_COUNT(signatures); i++) {
    if (starts_with(start, signatures[i])) return false;
  }
  const bool is_bmp = starts_with(start, "BM") && memcmp(start + 6, "\0\0\0", 4) == 0;
  return !is_bmp && !is_text(start, bytes) && !(is_safetensors(start) && start[9] == '"');
}

/* `start` is padded with zeros. */
static bool has_format(const nntc_output *output, const char *path, const char *start, size_t bytes) {
  switch (output->format) {
    case NNTC_OUTPUT_SAFETENSORS: return is_safetensors(start) || nntc_ends_with(path, ".safetensors");
    case NNTC_OUTPUT_BIN: return may_be_bin(start, bytes);
    case NNTC_OUTPUT_ARRAY: return starts_with(start, "\x93NUMPY") && strstr(start + 10, "'<f4'");
    case NNTC_OUTPUT_INI:
      return nntc_ends_with(path, ".ini") || (is_text(start, bytes) && (start[0] == '[' || strstr(start, "\n[")));
    default: return starts_with(start, output->signature);
  }
}

static void compare_precision(const nntc_output *output, const nntc_weight_file *file, old_file *old) {
  for (size_t i = 0, at; i < output->entry_count; i++) {
    const nntc_raw_tensor *ours = &output->entries[i].tensor;
    if (!nntc_name_index_find(&file->by_name, output->entries[i].name, &at)) continue;
    const nntc_raw_tensor *theirs = &file->tensors[at].tensor;
    if (!theirs->dtype || !nntc_shape_equal(&theirs->shape, &ours->shape)) continue;
    if (nntc_tensor_bytes(theirs) <= nntc_tensor_bytes(ours)) continue;
    old->is_exact |= nntc_dtype_is_float(theirs->dtype);
  }
}

/* A file that is damaged, or from elsewhere, counts as a model that nothing is known of. */
static nntc_status read_contents(const nntc_output *output, int fd, old_file *old) {
  nntc_contents *contents = &old->contents;
  nntc_weight_file *file;
  const nntc_status status = nntc_safetensors_open(output->context, nntc_file_in_descriptor(fd, 0, -1), &file);
  contents->is_model = true;
  if (status != NNTC_OK) return status == NNTC_BAD_DATA ? NNTC_OK : status;

  const char *run_steps = nntc_safetensors_note(file, NNTC_RUN_KEY_PREFIX "steps");
  contents->has_summary = nntc_summary_read(file, &contents->summary);
  contents->is_model = contents->has_summary || !file->info.format_version ||
                       nntc_safetensors_has_notes(file, NNTC_COMPUTATION_KEY_PREFIX);
  contents->is_partial = nntc_safetensors_has_notes(file, NNTC_BASE_KEY_PREFIX);
  contents->is_checkpoint = run_steps && nntc_parse_integer(run_steps, &contents->run_steps);
  compare_precision(output, file, old);
  nntc_safetensors_close(file);
  return NNTC_OK;
}

static nntc_status examine_open(const nntc_output *output, const char *path, int fd, old_file *old) {
  char start[START_BYTES + 1] = {0};
  const size_t bytes = (size_t)nntc_min(old->bytes, START_BYTES);
  NNTC_TRY(nntc_read_at(fd, 0, start, bytes));
  old->has_format = has_format(output, path, start, bytes);
  if (old->has_format && output->format == NNTC_OUTPUT_SAFETENSORS) return read_contents(output, fd, old);
  old->contents = (nntc_contents){.has_summary = old->known.summary.model != 0, .summary = old->known.summary};
  return NNTC_OK;
}

static nntc_status examine(const nntc_output *output, const char *path, old_file *old) {
  struct stat info;
  *old = (old_file){.exists = lstat(path, &info) == 0};
  if (!old->exists) return errno == ENOENT ? NNTC_OK : NNTC_FAIL_SYSTEM("cannot examine %s", path);
  const nntc_known_file *known = nntc_known_files_find(output->known, nntc_identity_of(&info));
  old->known = known ? *known : (nntc_known_file){nntc_identity_of(&info)};
  if (!S_ISREG(info.st_mode)) return NNTC_OK;

  int fd;
  NNTC_TRY(nntc_open_for_reading(path, &fd, &old->bytes));
  const nntc_status status = examine_open(output, path, fd, old);
  nntc_close(&fd);
  return status;
}

/* Files round their scores. */
static bool scores_better(const nntc_score *a, const nntc_score *b) {
  return a->loss < b->loss - 1e-5 * fabs(b->loss) || a->accuracy > b->accuracy + 1e-6;
}

/* Why the first file is worth more than the second, or null. Scores are compared only on the same data. */
static const char *advantage(const nntc_contents *a, const nntc_contents *b, bool of_one_run) {
  const nntc_training_summary *first = &a->summary, *second = &b->summary;
  const bool training_compares = nntc_scores_compare(&first->training, &second->training);
  if (a->is_checkpoint && (!b->is_checkpoint || a->run_steps > b->run_steps)) return "is a checkpoint of a longer run";
  if (a->is_model && !a->is_partial && (b->is_partial || !b->is_model)) return "holds a whole model";
  if (second->largest_weight > DIVERGED_WEIGHT * fmax(first->largest_weight, 1) && a->has_summary) {
    return "had not diverged";
  }
  if (of_one_run) {
    const bool diverged =
        training_compares && second->training.loss > DIVERGED_LOSS * fmax(first->training.loss, SMALL_LOSS);
    return diverged ? "had a far lower loss" : NULL;
  }
  if (a->is_model && !a->has_summary) return "records no scores to compare";
  if (nntc_scores_compare(&first->validation, &second->validation)) {
    return scores_better(&first->validation, &second->validation) ? "validates better" : NULL;
  }
  if (training_compares) return scores_better(&first->training, &second->training) ? "scores better" : NULL;
  return first->steps > second->steps ? "was trained for longer" : NULL;
}

static nntc_status check_replaceable(const nntc_output *output, const old_file *old) {
  const nntc_contents *ours = &output->contents;
  const char *complaint = NULL;
  if (!old->has_format) {
    complaint = "it holds a file of another kind";
  } else if (old->contents.is_checkpoint && !ours->is_checkpoint) {
    complaint = "it holds a checkpoint, which could no longer be resumed";
  } else if (old->known.is_input && old->is_exact) {
    complaint = "it holds the exact weights that were loaded, and their copy would be rounded";
  } else if (old->known.is_input && ours->is_partial && !old->contents.is_partial) {
    complaint = "it holds the base weights, which the new file would lack";
  }
  return complaint ? NNTC_FAIL(NNTC_IO_ERROR, "%s; choose another name, or delete it", complaint) : NNTC_OK;
}

static nntc_status name_backup(nntc_output *output, int number, old_file *occupant) {
  char *backup = output->file.backup_path;
  output->backup_number = number;
  const int length = number ? snprintf(backup, PATH_MAX, "%s.%d", output->file.path, number)
                            : snprintf(backup, PATH_MAX, "%s.previous", output->file.path);
  return length < PATH_MAX ? examine(output, backup, occupant) : NNTC_FAIL(NNTC_IO_ERROR, "the path is too long");
}

/* Whether both are files of one model, and the first is not known to be worse. */
static bool supersedes(const old_file *a, const old_file *b) {
  return a->contents.has_summary && b->contents.has_summary && a->contents.summary.model == b->contents.summary.model &&
         a->bytes + START_BYTES >= b->bytes && !advantage(&b->contents, &a->contents, false);
}

/* NAME.previous is replaced by each later backup. A valuable file goes to NAME.1, NAME.2 and so on, where only a file
 * that supersedes it replaces it. So an app that saves every day keeps a few files, not one for each day. */
static nntc_status choose_backup(nntc_output *output, const old_file *old, bool is_valuable) {
  old_file previous, numbered;
  NNTC_TRY(name_backup(output, 0, &previous));
  const bool may_replace_previous =
      !previous.exists || (previous.has_format && !previous.known.is_input && !previous.known.is_of_this_run);
  bool previous_is_best =
      advantage(&previous.contents, &old->contents, false) && advantage(&previous.contents, &output->contents, false);
  if (!is_valuable && may_replace_previous && !previous_is_best) return NNTC_OK;
  for (int number = 1; number <= MOST_BACKUPS; number++) {
    NNTC_TRY(name_backup(output, number, &numbered));
    if (!numbered.exists || (supersedes(old, &numbered) && !numbered.known.is_input)) return NNTC_OK;
    const bool is_bin = output->format == NNTC_OUTPUT_BIN; /* These hold no scores to compare. */
    previous_is_best &= !supersedes(&numbered, &previous);
    if (may_replace_previous && !previous_is_best && (is_bin || supersedes(&numbered, old))) {
      return name_backup(output, 0, &previous);
    }
  }
  return NNTC_FAIL(NNTC_IO_ERROR, "it has too many backups");
}

static bool is_no_worse(const nntc_output *output, const old_file *old) {
  const nntc_contents *ours = &output->contents, *theirs = &old->contents;
  return nntc_scores_compare(&theirs->summary.training, &ours->summary.training) &&
         theirs->summary.model == ours->summary.model && theirs->is_partial == ours->is_partial && !old->is_exact &&
         !advantage(theirs, ours, false);
}

/* A new run's first saves are mostly worse than what an earlier run left, and its later ones may catch up. */
static nntc_status review_backup(nntc_output *output, int number) {
  old_file backup;
  NNTC_TRY(name_backup(output, number, &backup));
  output->overtakes_backup = !backup.known.is_input && is_no_worse(output, &backup);
  output->file.backup_path[0] = '\0';
  return NNTC_OK;
}

static nntc_status decide(nntc_output *output, const old_file *old) {
  const nntc_contents *ours = &output->contents, *theirs = &old->contents;
  NNTC_TRY(check_replaceable(output, old));
  if (output->format == NNTC_OUTPUT_ARRAY || output->format == NNTC_OUTPUT_REPORT) return NNTC_OK;

  const bool of_one_run = old->known.is_of_this_run && !old->known.is_input;
  output->reason = old->is_exact ? "is more precise" : NULL;
  if (!output->reason) output->reason = advantage(theirs, ours, of_one_run);
  output->keeps_input = old->known.is_input;
  if (output->reason) return choose_backup(output, old, true);

  const bool are_loose_tensors = output->format == NNTC_OUTPUT_SAFETENSORS && !theirs->is_model && !ours->is_model;
  if (of_one_run && old->known.backup_number) return review_backup(output, old->known.backup_number);
  if (!old->known.is_input && (of_one_run || are_loose_tensors || is_no_worse(output, old))) return NNTC_OK;
  output->reason = old->known.is_input ? "was loaded" : "may be of other work";
  return choose_backup(output, old, output->format == NNTC_OUTPUT_BIN);
}

/* Takes a place in the list now, so that nothing can fail once the file is in place. */
static nntc_status reserve_known_file(nntc_output *output, const old_file *old) {
  nntc_known_files *known = output->known;
  const nntc_known_file *place = old->known.is_input ? NULL : nntc_known_files_find(known, old->known.identity);
  if (!place) place = nntc_known_files_find(known, (nntc_file_identity){0});
  output->known_index = place ? (size_t)(place - known->list.items) : known->list.count;
  return place ? NNTC_OK : NNTC_APPEND(&known->region, &known->list, (nntc_known_file){0});
}

static nntc_status apply_rule(nntc_output *output) {
  old_file old;
  NNTC_TRY(examine(output, output->file.path, &old));
  if (old.bytes) NNTC_TRY(decide(output, &old));
  NNTC_TRY(nntc_check_space(output->file.fd, output->bytes));
  return output->known ? reserve_known_file(output, &old) : NNTC_OK;
}

nntc_status nntc_output_open(nntc_output *output) {
  output->reason = NULL;
  output->backup_number = 0;
  output->overtakes_backup = false;
  NNTC_TRY(nntc_atomic_file_open(&output->file, output->path));
  const nntc_status status = apply_rule(output);
  if (status != NNTC_OK) nntc_output_close(output);
  return status;
}

nntc_status nntc_output_commit(nntc_output *output) {
  struct stat info;
  if (fstat(output->file.fd, &info) != 0) return NNTC_FAIL_SYSTEM("cannot write");
  NNTC_TRY(nntc_atomic_file_commit(&output->file));
  char overtaken[PATH_MAX];
  if (output->overtakes_backup &&
      snprintf(overtaken, PATH_MAX, "%s.%d", output->file.path, output->backup_number) < PATH_MAX &&
      unlink(overtaken) == 0) {
    nntc_log(output->context, "%s is now as good as %s, which is removed", output->path, overtaken);
  }
  if (output->known) {
    output->known->list.items[output->known_index] =
        (nntc_known_file){nntc_identity_of(&info), .is_of_this_run = true,
                          .backup_number = output->overtakes_backup || output->keeps_input ? 0 : output->backup_number,
                          .summary = output->contents.summary};
  }
  if (*output->file.backup_path) {
    nntc_log(output->context, "the earlier %s %s, so it is kept as %s", output->path, output->reason,
             output->file.backup_path);
  }
  return NNTC_OK;
}

void nntc_output_close(nntc_output *output) { nntc_atomic_file_close(&output->file); }
