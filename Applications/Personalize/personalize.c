/* Teaches a pretrained network the user's own classes, from a folder with a subfolder of images for each.
 * Only the head is saved. If it is there already, training resumes from it, and new subfolders add classes to it. */
#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <nntc/nntc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "Usage: personalize personalize.ini BASE.onnx IMAGES HEAD.safetensors [TEST_IMAGES]\n"
    "BASE turns images into features, as a classifier without its head does.\n";

static void check(nntc_status status) {
  if (status == NNTC_OK) return;
  fprintf(stderr, "personalize: %s\n", nntc_last_error());
  exit(1);
}

_Noreturn static void fail(const char *path, const char *cause) {
  fprintf(stderr, "personalize: %s: %s\n", path, cause);
  exit(1);
}

static void show_warning(void *user_data, const char *message) { fprintf(stderr, "%s\n", message); }

static bool knows_class(const nntc_model *model, const char *name) {
  const char *known;
  for (size_t i = 0; (known = nntc_model_class_name(model, i)); i++) {
    if (strcmp(known, name) == 0) return true;
  }
  return false;
}

static int64_t count_new_classes(const nntc_model *model, const char *images) {
  DIR *folder = opendir(images);
  int64_t count = 0;
  struct stat info;
  if (!folder) fail(images, "cannot open the folder");
  for (const struct dirent *entry; (entry = readdir(folder));) {
    const bool is_class =
        entry->d_name[0] != '.' && fstatat(dirfd(folder), entry->d_name, &info, 0) == 0 && S_ISDIR(info.st_mode);
    count += is_class && !knows_class(model, entry->d_name);
  }
  closedir(folder);
  return count;
}

/* Returns the length of the tensor's first axis, or 0 if the file lacks it. */
static int64_t rows_in(const nntc_weight_file *file, const char *name) {
  const nntc_stored_tensor_info *tensor;
  for (size_t i = 0; (tensor = nntc_weight_file_tensor(file, i)); i++) {
    if (strcmp(tensor->name, name) == 0) return tensor->shape.dims[0];
  }
  return 0;
}

static void compile_for(nntc_model *model, int64_t classes) {
  char text[24];
  snprintf(text, sizeof text, "%" PRId64, classes);
  check(nntc_model_set(model, "fc", "unit", text));
  check(nntc_model_compile(model, NNTC_TRAINING));
}

static void start_new_head(nntc_model *model, const char *images) {
  const int64_t classes = count_new_classes(model, images);
  if (classes < 2) fail(images, "it needs a subfolder for each of at least two classes");
  /* A new head cannot get worse, so every image is used for training. */
  check(nntc_model_set(model, "Model", "hold_out", "0"));
  compile_for(model, classes);
}

static void load_head(nntc_model *model, const char *head, const char *images) {
  nntc_weight_file *file;
  check(nntc_weight_file_open(NULL, head, &file));
  const int64_t classes = rows_in(file, "fc.bias");
  if (!classes || nntc_weight_file_describe(file)->tensor_count != 2)
    fail(head, "it is not a head that this program has saved");
  nntc_weight_file_close(file);
  compile_for(model, classes);
  check(nntc_model_load_weights(model, &head, 1, 0));
  int64_t more = count_new_classes(model, images);
  for (int64_t i = 0; i < classes; i++) more -= !nntc_model_class_name(model, (size_t)i); /* A folder was empty. */
  if (more > 0) check(nntc_model_add_classes(model, "fc", more));
}

static void set_path(nntc_model *model, const char *section, const char *key, const char *path) {
  char whole[PATH_MAX]; /* A relative path would start from the INI file. */
  if (!realpath(path, whole)) fail(path, "there is no such file or folder");
  check(nntc_model_set(model, section, key, whole));
}

static void show(const char *when, const nntc_metrics *metrics) {
  printf("%s: accuracy %.2f%%, loss %.4f, on %" PRId64 " images\n", when, 100 * metrics->accuracy, metrics->loss,
         metrics->samples);
}

int main(int argc, char **argv) {
  if (argc != 5 && argc != 6) {
    fputs(usage, stderr);
    return 2;
  }
  const char *base = argv[2], *images = argv[3], *head = argv[4], *test = argv[5];
  nntc_context *context;
  nntc_model *model;
  check(nntc_context_create(NULL, &context));
  check(nntc_context_set_log(context, show_warning, NULL));
  check(nntc_model_create(context, &model));
  check(nntc_model_read_ini(model, argv[1]));
  set_path(model, "base", "backbone", base);
  set_path(model, "train_set", "path", images);
  if (test) {
    check(nntc_model_set(model, "test_set", "type", "dir"));
    set_path(model, "test_set", "path", test);
  }
  if (access(head, F_OK) == 0) {
    load_head(model, head, images);
  } else {
    start_new_head(model, images);
  }

  check(nntc_model_save_weights(model, head, NULL, NNTC_SAVE_TRAINED_ONLY | NNTC_SAVE_DRY_RUN));
  printf("pool: %.1f MiB\n", (double)nntc_model_plan(model)->pool_bytes / 0x1p20);
  check(nntc_model_train(model, NULL, NULL));
  check(nntc_model_save_weights(model, head, NULL, NNTC_SAVE_TRAINED_ONLY));
  show("before", &nntc_model_run_info(model)->before);
  show("after", &nntc_model_run_info(model)->best);
  if (test) {
    const nntc_metrics *metrics;
    check(nntc_model_evaluate(model, NNTC_TEST_SET, &metrics));
    show("test", metrics);
  }
  nntc_model_destroy(model);
  nntc_context_destroy(context);
  return 0;
}
