/* The command when its outputs find no room. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "sweep.h"

/* Its messages go to a pipe, which no limit on files touches. The limit would cut gcov's files, so it writes none. */
static void check_fails(const char *before, const char *arguments, const char *cause) {
  char command[512], messages[4096] = "";
  snprintf(command, sizeof command, "%s GCOV_PREFIX=/dev/null \"$NNTC_COMMAND\" 2>&1 >/dev/null %s", before, arguments);
  FILE *output = popen(command, "r");
  CHECK(output && fread(messages, 1, sizeof messages - 1, output));
  while (getc(output) != EOF) continue;
  const int status = pclose(output);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 1 && strstr(messages, cause)) return;
  fprintf(stderr, "%s\nended with %d, after:\n%s", command, status, messages);
  fail("it must fail and say why", __FILE__, __LINE__);
}

static void save_weights(void) {
  fill_folder();
  nntc_model *model = compiled("", NNTC_INFERENCE);
  OK(nntc_model_save_weights(model, "w", NULL, 0));
  nntc_model_destroy(model);
}

static void the_command_fails_when_it_cannot_print(void) {
  static const char *const commands[] = {
      "train model.ini --json",
      "plan model.ini",
      "plan model.ini --json",
      "inspect w --json",
      "eval model.ini --load w --set test_set.type=file --set test_set.path=samples.dat --json",
      "predict model.ini --load w --input inputs.npy",
      "predict model.ini --load w --input inputs.npy --json",
  };
  save_weights();
  write_file("long", (char[1024]){0}, 1024);
  for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
    char arguments[256];
    snprintf(arguments, sizeof arguments, "%s >/dev/full", commands[i]);
    check_fails("", arguments, "No space");
    snprintf(arguments, sizeof arguments, "%s >>long", commands[i]);
    check_fails("ulimit -f 1;", arguments, "too large");
  }
}

static void the_command_fails_when_its_files_find_no_room(void) {
  /* Each with an earlier file of the kind that it writes. */
  static const char *const replacing[][2] = {
      {"train model.ini --save", "old"},
      {"train model.ini --checkpoint", "old"},
      {"quantize model.ini --load w --dtype qint8 --save", "old"},
      {"predict model.ini --load w --input many.npy --output", "inputs.npy"},
      {"train model.ini --svg", "chart"},
      {"plan model.ini --svg", "chart"},
      {"plan model.ini --curve --svg", "chart"},
  };
  static const char chart[] = "<svg xmlns='http://www.w3.org/2000/svg' width='1' height='1'/>";
  static file_bytes earlier;
  static file_bytes many = {128 + sizeof(float[100][9]), "\x93NUMPY\1\0\x76"};
  save_weights();
  snprintf(many.bytes + 10, 119, "%-117s\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (100, 9), }");
  write_file("many.npy", many.bytes, many.size);
  write_file("chart", chart, strlen(chart));

  /* 512 bytes, which is enough for reading an INI file. */
  for (size_t i = 0; i < sizeof replacing / sizeof *replacing; i++) {
    char arguments[256];
    read_file(replacing[i][1], &earlier);
    write_file("out", earlier.bytes, earlier.size);
    const int files = files_in(".");
    snprintf(arguments, sizeof arguments, "%s out", replacing[i][0]);
    check_fails("ulimit -f 1;", arguments, "too large");
    CHECK(same_files("out", replacing[i][1]) && files_in(".") == files);
  }
  check_fails("ulimit -f 1;", "train model.ini --set Model.epochs=40 --history rows", "too large");
  check_fails("", "train model.ini --history /dev/full", "No space");
  check_fails("", "train model.ini --svg /dev/full", "No space");
  check_fails("", "plan model.ini --svg /dev/full", "No space");
}

const test_case command_cases[] = {
    CASE(the_command_fails_when_it_cannot_print), CASE(the_command_fails_when_its_files_find_no_room), {0}};
