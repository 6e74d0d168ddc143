#include "nntrainer-c/formats/output.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/random.h"
#include "base/text.h"
#include "nntrainer-c/formats/bin_trailer.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/tensor_writer.h"
#include "tensor/format.h"

/* Weights have diverged if their loss exceeds the lowest of their run's saves by the first factor, or if their largest
 * magnitude has grown by the second. */
enum { DIVERGED_LOSS = 2, DIVERGED_WEIGHT = 1000 };

/* While its loss falls, the accuracy of a healthy run may dip by this much. */
static const double ACCURACY_NOISE = 0.03;

enum { START_BYTES = 4096, MAX_BACKUPS = 10000, MAX_BIN_BACKUPS = 8 };

/* An existing file at the path of an output or a backup. */
typedef struct {
  bool exists, has_format; /* The second says that it is in the format of the output. */
  int64_t bytes;
  nntc_known_file known;
  nntc_contents contents;
  uint64_t dtypes;        /* A checksum of its tensors' names and dtypes. */
  bool has_wider_dtype;   /* Some tensor is wider than in the output. */
  bool has_another_dtype; /* Some tensor has another dtype of the same width. */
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

/* The file starts with its version in two bytes, and then with its producer's name behind a tag and a length. */
static bool is_our_onnx(const char *start) { return start[0] == '\b' && starts_with(start + 4, NNTC_ONNX_PRODUCER); }

/* `start` is padded with zeros. */
static bool has_format(const nntc_output *output, const char *path, const char *start, size_t bytes) {
  switch (output->format) {
    case NNTC_OUTPUT_SAFETENSORS: return is_safetensors(start) || nntc_ends_with(path, ".safetensors");
    case NNTC_OUTPUT_BIN: return may_be_bin(start, bytes);
    case NNTC_OUTPUT_ARRAY: return starts_with(start, "\x93NUMPY") && strstr(start + 10, "'<f4'");
    case NNTC_OUTPUT_INI:
      return nntc_ends_with(path, ".ini") || (is_text(start, bytes) && (start[0] == '[' || strstr(start, "\n[")));
    case NNTC_OUTPUT_ONNX: return output->signature ? starts_with(start, output->signature) : is_our_onnx(start);
    default: return starts_with(start, output->signature);
  }
}

static void compare_precision(const nntc_output *output, const nntc_weight_file *file, old_file *old) {
  for (size_t i = 0, at; i < output->entry_count; i++) {
    const nntc_tensor *ours = &output->entries[i].tensor;
    if (!nntc_name_index_find(&file->by_name, output->entries[i].name, &at)) continue;
    const nntc_tensor *theirs = &file->tensors[at].tensor;
    if (!theirs->dtype || !nntc_shape_equal(&theirs->shape, &ours->shape)) continue;
    old->has_wider_dtype |= nntc_tensor_bytes(theirs) > nntc_tensor_bytes(ours);
    old->has_another_dtype |= nntc_tensor_bytes(theirs) == nntc_tensor_bytes(ours) &&
                              strcmp(nntc_format_of(theirs).text, nntc_format_of(ours).text) != 0;
  }
}

static uint64_t checksum_of_dtypes(const nntc_weight_file *file) {
  uint64_t sum = 0;
  for (size_t i = 0; i < file->stored_count; i++) {
    const nntc_stored_tensor *stored = &file->tensors[i];
    if (!stored->tensor.dtype) continue;
    sum += nntc_random_bits(nntc_hash_name(stored->info.name), nntc_hash_name(nntc_format_of(&stored->tensor).text));
  }
  return sum;
}

/* The file may end in weights instead. The bits of a float other than zero make a count in the millions. */
static nntc_status read_bin_steps(int fd, old_file *old) {
  const uint32_t least_float = 1 << 23;
  nntc_bin_counters counters;
  if (old->bytes < (int64_t)sizeof counters) return NNTC_OK;
  NNTC_TRY(nntc_read_at(fd, old->bytes - (int64_t)sizeof counters, &counters, sizeof counters));
  if (counters.epochs < least_float && (counters.epochs || counters.steps < least_float)) {
    old->contents.run_steps = counters.steps;
  }
  return NNTC_OK;
}

/* A file that is damaged, or from elsewhere, counts as a model that nothing is known of. */
static nntc_status read_contents(const nntc_output *output, int fd, old_file *old) {
  nntc_contents *contents = &old->contents;
  nntc_weight_file *file;
  const nntc_status status = nntc_safetensors_open(output->context, nntc_file_in_descriptor(fd, 0, -1), &file);
  contents->is_model = true;
  if (status != NNTC_OK) return status == NNTC_BAD_DATA ? NNTC_OK : status;

  const char *run_steps = nntc_safetensors_metadata(file, NNTC_RUN_KEY_PREFIX "steps");
  contents->has_summary = nntc_summary_read(file, &contents->summary);
  contents->is_model = contents->has_summary || !file->info.format_version ||
                       nntc_safetensors_has_metadata(file, NNTC_COMPUTATION_KEY_PREFIX);
  contents->is_partial = nntc_safetensors_has_metadata(file, NNTC_BASE_KEY_PREFIX);
  contents->has_graph = nntc_safetensors_metadata(file, NNTC_MODEL_KEY) != NULL;
  contents->is_checkpoint = run_steps && nntc_parse_integer(run_steps, &contents->run_steps);
  old->dtypes = checksum_of_dtypes(file);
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
  return output->format == NNTC_OUTPUT_BIN ? read_bin_steps(fd, old) : NNTC_OK;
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

/* Scores are compared only on the same data, and those of validation go first. Files round them. */
static bool scores_better(const nntc_training_summary *first, const nntc_training_summary *second,
                          double accuracy_margin) {
  const bool validates = nntc_scores_compare(&first->validation, &second->validation);
  const nntc_score *a = validates ? &first->validation : &first->training;
  const nntc_score *b = validates ? &second->validation : &second->training;
  return nntc_scores_compare(a, b) &&
         (a->loss < b->loss - 1e-5 * fabs(b->loss) || a->accuracy > b->accuracy + 1e-6 + accuracy_margin);
}

/* Returns why the first file is worth more than the second, whatever their scores, or null. */
static const char *reason_to_keep_by_kind(const nntc_contents *a, const nntc_contents *b) {
  if (a->is_checkpoint && (!b->is_checkpoint || a->run_steps > b->run_steps)) return "is a checkpoint of a longer run";
  if (a->is_model && !a->is_partial && (b->is_partial || !b->is_model)) return "holds a whole model";
  if (!a->has_summary) return NULL;
  if (b->summary.is_rounded && !a->summary.is_rounded) return "is more precise";
  return b->summary.largest_weight > DIVERGED_WEIGHT * fmax(a->summary.largest_weight, 1) ? "had not diverged" : NULL;
}

/* Returns why the first file is worth more than the second, or null. */
static const char *reason_to_keep(const nntc_contents *a, const nntc_contents *b) {
  const nntc_training_summary *first = &a->summary, *second = &b->summary;
  const char *reason = reason_to_keep_by_kind(a, b);
  if (reason) return reason;
  if (a->is_model && !a->has_summary) return "records no scores to compare";
  if (nntc_scores_compare(&first->validation, &second->validation) ||
      nntc_scores_compare(&first->training, &second->training)) {
    return scores_better(first, second, 0) ? "scores better" : NULL;
  }
  return first->steps > second->steps ? "was trained for longer" : NULL;
}

static nntc_status check_replaceable(const nntc_output *output, const old_file *old) {
  const nntc_contents *ours = &output->contents;
  const char *message = NULL;
  if (!old->has_format) {
    message = output->format == NNTC_OUTPUT_ONNX ? "it holds a file that is no earlier export"
                                                 : "it holds a file of another kind";
  } else if (old->known.is_input && output->format == NNTC_OUTPUT_ONNX) {
    message = "it holds a file that was loaded";
  } else if (old->contents.is_checkpoint && !ours->is_checkpoint) {
    message = "it holds a checkpoint, which could no longer be resumed";
  } else if (old->contents.has_graph && !ours->has_graph) {
    message = "it holds a bundle, whose graph would be lost";
  } else if (old->known.is_input && old->has_wider_dtype) {
    message = "it holds the exact weights that were loaded, and their copy would be rounded";
  } else if (old->known.is_input && ours->is_partial && !old->contents.is_partial) {
    message = "it holds the base weights, which the new file would lack";
  }
  return message ? NNTC_FAIL(NNTC_IO_ERROR, "%s; choose another name, or delete it", message) : NNTC_OK;
}

/* Makes NAME<suffix>.<number> the backup, or NAME<suffix> if the number is 0, and examines what has that name. */
static nntc_status name_backup(nntc_output *output, const char *suffix, int number, old_file *existing) {
  char *backup = output->file.backup_path;
  if (number > MAX_BACKUPS) return NNTC_FAIL(NNTC_IO_ERROR, "it has too many backups");
  const int length = number ? snprintf(backup, PATH_MAX, "%s%s.%d", output->file.path, suffix, number)
                            : snprintf(backup, PATH_MAX, "%s%s", output->file.path, suffix);
  return length < PATH_MAX ? examine(output, backup, existing) : NNTC_FAIL(NNTC_IO_ERROR, "the path is too long");
}

static bool may_overwrite(const old_file *backup) {
  return !backup->exists || (backup->has_format && !backup->known.is_input && !backup->known.is_of_this_run);
}

/* Whether both are files of one model in the same dtypes, and the first is not known to be worse. */
static bool supersedes(const old_file *a, const old_file *b) {
  return a->contents.has_summary && b->contents.has_summary && a->contents.summary.model == b->contents.summary.model &&
         a->dtypes == b->dtypes && !reason_to_keep(&b->contents, &a->contents);
}

/* The weights from which a series of runs in place has started. Nothing replaces the first such file, and only the
 * start of another series replaces a later one. */
static nntc_status back_up_original(nntc_output *output, const old_file *old) {
  old_file existing;
  for (int number = 0;; number++) {
    NNTC_TRY(name_backup(output, ".original", number, &existing));
    if (!existing.exists || (number && may_overwrite(&existing) && supersedes(old, &existing))) return NNTC_OK;
  }
}

/* A .bin file records only the steps of its last run, which do not tell how good it is. So each gets a number of its
 * own until those run out, and then the shortest run gives way. One that was loaded lives on in the output, and needs
 * a number only if its run was the longest. */
static nntc_status back_up_bin(nntc_output *output, const old_file *old) {
  old_file existing;
  NNTC_TRY(name_backup(output, ".original", 0, &existing));
  if (old->known.is_input && !existing.exists) return NNTC_OK;

  const int64_t steps = old->contents.run_steps;
  int64_t max_steps = existing.contents.run_steps, min_steps = steps;
  int chosen = 0;
  for (int number = 1; number <= MAX_BIN_BACKUPS; number++) {
    NNTC_TRY(name_backup(output, "", number, &existing));
    max_steps = nntc_max(max_steps, existing.contents.run_steps);
    const int64_t held = existing.exists ? existing.contents.run_steps : -1;
    if (min_steps < 0 || held > min_steps || !may_overwrite(&existing)) continue;
    chosen = number;
    min_steps = held;
  }
  if (chosen && (!old->known.is_input || steps > max_steps)) return name_backup(output, "", chosen, &existing);
  NNTC_TRY(name_backup(output, ".previous", 0, &existing));
  if (may_overwrite(&existing)) return NNTC_OK;
  if (chosen) return name_backup(output, "", chosen, &existing);
  for (int number = MAX_BIN_BACKUPS + 1; existing.exists; number++) {
    NNTC_TRY(name_backup(output, "", number, &existing));
  }
  return NNTC_OK;
}

static bool is_best_of_three(const old_file *previous, const old_file *old, const nntc_output *output) {
  return reason_to_keep(&previous->contents, &old->contents) && reason_to_keep(&previous->contents, &output->contents);
}

/* NAME.previous is replaced by each later backup. A valuable file goes to NAME.1, NAME.2 and so on, where only a file
 * that supersedes it replaces it. So an app that saves every day keeps a few files, not one for each day. */
static nntc_status back_up(nntc_output *output, const old_file *old, bool is_valuable) {
  if (output->format == NNTC_OUTPUT_BIN) return back_up_bin(output, old);
  if (old->known.is_input && !old->contents.summary.is_in_place) return back_up_original(output, old);

  old_file previous, numbered, weights = *old;
  NNTC_TRY(name_backup(output, ".previous", 0, &previous));
  bool previous_is_best = is_best_of_three(&previous, old, output);
  if (!is_valuable && may_overwrite(&previous) && !previous_is_best) return NNTC_OK;

  /* The length of a checkpoint's run is no reason to keep it if the output's is as long. */
  if (output->contents.run_steps >= old->contents.run_steps) weights.contents.run_steps = 0;
  if (output->contents.run_steps >= previous.contents.run_steps) previous.contents.run_steps = 0;
  for (int number = 1;; number++) {
    NNTC_TRY(name_backup(output, "", number, &numbered));
    if (!numbered.exists || (supersedes(old, &numbered) && !numbered.known.is_input)) return NNTC_OK;
    previous_is_best &= !supersedes(&numbered, &previous);
    if (may_overwrite(&previous) && !previous_is_best && supersedes(&numbered, &weights)) {
      return name_backup(output, ".previous", 0, &previous);
    }
  }
}

/* Whether the new weights are known to be no worse than the old. Only the scores of unrounded weights can show that. */
static bool is_no_worse(const nntc_contents *ours, const nntc_contents *theirs) {
  return nntc_scores_compare(&theirs->summary.training, &ours->summary.training) &&
         theirs->summary.model == ours->summary.model && theirs->is_partial == ours->is_partial &&
         !theirs->summary.is_rounded && !ours->summary.is_rounded && !reason_to_keep(theirs, ours);
}

/* Weights that could not be scored have the loss of their last batches. */
static double loss_of(const nntc_training_summary *summary) {
  return summary->training.samples ? summary->training.loss : summary->recent_loss;
}

/* The loss goes up and down in healthy runs too. So a run replaces its own save, unless it has now diverged, or fallen
 * behind the file that it began by replacing. */
static const char *regression(nntc_output *output, const old_file *old) {
  const bool was_resumed = !old->known.summary.model;
  const nntc_training_summary *ours = &output->contents.summary;
  const nntc_training_summary *theirs = was_resumed ? &old->contents.summary : &old->known.summary;
  nntc_save_history *history = &output->history;
  *history = was_resumed ? (nntc_save_history){.replaced = *theirs} : old->known.history;
  const double loss = loss_of(theirs);
  if (loss > 0 && (history->lowest_loss == 0 || loss < history->lowest_loss)) history->lowest_loss = loss;

  const double limit = DIVERGED_LOSS * history->lowest_loss;
  if (scores_better(&history->replaced, ours, ACCURACY_NOISE)) return "scores better";
  return loss > 0 && loss <= limit && loss_of(ours) > limit ? "had a far lower loss" : NULL;
}

/* The caller's batches, or weights that it has set, may have done harm that no loss shows. */
static nntc_status back_up_unscored(nntc_output *output, const old_file *old) {
  old_file previous;
  output->reason = "has no scores to compare";
  output->is_routine = output->history.has_kept_unscored;
  output->history.has_kept_unscored = true;
  NNTC_TRY(name_backup(output, ".previous", 0, &previous));
  if (may_overwrite(&previous) && !is_best_of_three(&previous, old, output)) return NNTC_OK;

  /* The file there is an input, or better work. */
  NNTC_TRY(name_backup(output, ".previous", 1, &previous));
  if (!may_overwrite(&previous)) output->file.backup_path[0] = '\0';
  return NNTC_OK;
}

static nntc_status choose_backup(nntc_output *output, const old_file *old) {
  const nntc_contents *ours = &output->contents, *theirs = &old->contents;
  NNTC_TRY(check_replaceable(output, old));
  if (output->format == NNTC_OUTPUT_ARRAY || output->format == NNTC_OUTPUT_REPORT || output->format == NNTC_OUTPUT_ONNX)
    return NNTC_OK;

  const bool of_one_run = old->known.is_of_this_run && !old->known.is_input && !output->is_conversion;
  const char *regressed = of_one_run ? regression(output, old) : NULL;
  output->reason = of_one_run ? reason_to_keep_by_kind(theirs, ours) : reason_to_keep(theirs, ours);
  if (!output->reason) output->reason = regressed;
  if (old->has_another_dtype) output->reason = "has other dtypes";
  if (old->has_wider_dtype) output->reason = "is more precise";
  if (output->reason) {
    output->history.replaced = (nntc_training_summary){0};
    return back_up(output, old, true);
  }

  if (of_one_run) {
    const bool was_compared =
        ours->summary.is_from_dataset || nntc_scores_compare(&theirs->summary.training, &ours->summary.training);
    const bool is_first_training = !theirs->summary.steps && ours->summary.training.samples;
    return was_compared || is_first_training ? NNTC_OK : back_up_unscored(output, old);
  }
  if (output->format == NNTC_OUTPUT_SAFETENSORS && !theirs->is_model && !ours->is_model) return NNTC_OK;
  if (!old->known.is_input && is_no_worse(ours, theirs)) {
    output->history.replaced = theirs->summary;
    return NNTC_OK;
  }
  output->reason = old->known.is_input ? "was loaded" : "may be of other work";
  return back_up(output, old, false);
}

/* Takes a place in the list now, so that nothing can fail once the file is in place. */
static nntc_status reserve_known_file(nntc_output *output, const old_file *old) {
  nntc_known_files *known = output->known;
  const nntc_known_file *place = old->known.is_input ? NULL : nntc_known_files_find(known, old->known.identity);
  if (!place) place = nntc_known_files_find(known, (nntc_file_identity){0});
  output->known_index = place ? (size_t)(place - known->list.items) : known->list.count;
  return place ? NNTC_OK : NNTC_APPEND(&known->region, &known->list, (nntc_known_file){0});
}

static nntc_status apply_overwrite_policy(nntc_output *output) {
  old_file old;
  NNTC_TRY(examine(output, output->file.path, &old));
  if (old.bytes) NNTC_TRY(choose_backup(output, &old));
  NNTC_TRY(nntc_check_space(output->file.fd, output->bytes));
  return output->known ? reserve_known_file(output, &old) : NNTC_OK;
}

nntc_status nntc_output_open(nntc_output *output) {
  if (output->stream) {
    return nntc_stream_output_open(&output->streamed, output->stream, output->contents.is_checkpoint,
                                   (int64_t)output->bytes);
  }
  output->reason = NULL;
  output->is_routine = false;
  output->history = (nntc_save_history){0};
  NNTC_TRY(nntc_atomic_file_open(&output->file, output->path));
  const nntc_status status = apply_overwrite_policy(output);
  if (status != NNTC_OK) nntc_output_close(output);
  return status;
}

nntc_status nntc_output_write(nntc_output *output, int64_t offset, const void *bytes, size_t count) {
  if (output->stream) return nntc_stream_output_write(&output->streamed, offset, bytes, count);
  return nntc_write_at(output->file.fd, offset, bytes, count);
}

nntc_status nntc_output_commit(nntc_output *output) {
  if (output->stream) return nntc_stream_output_commit(&output->streamed);
  struct stat info;
  if (fstat(output->file.fd, &info) != 0) return NNTC_FAIL_SYSTEM("cannot write");
  NNTC_TRY(nntc_atomic_file_commit(&output->file));
  if (output->known) {
    output->known->list.items[output->known_index] =
        (nntc_known_file){nntc_identity_of(&info), .is_of_this_run = !output->is_conversion,
                          .summary = output->contents.summary, .history = output->history};
  }
  if (*output->file.backup_path && !output->is_routine) {
    nntc_warn(output->context, "the earlier %s %s, so it is kept as %s", output->path, output->reason,
              output->file.backup_path);
  }
  return NNTC_OK;
}

void nntc_output_close(nntc_output *output) {
  nntc_stream_output_close(&output->streamed);
  nntc_atomic_file_close(&output->file);
}
