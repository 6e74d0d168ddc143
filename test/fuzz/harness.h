/* What the fuzz targets share. Each input runs in an empty temporary folder, which is the working directory. */
#ifndef NNTC_TEST_FUZZ_HARNESS_H
#define NNTC_TEST_FUZZ_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/sizes.h"
#include "nntc/nntc.h"
#include "nntrainer-c/data/dataset.h"

typedef struct {
  unsigned char *at;
  size_t count;
} fuzz_bytes;

/* Each target defines this. It may change the bytes, which a null follows. */
void fuzz(fuzz_bytes input);

/* A target whose seeds only the library can make defines this too. It is called if NNTC_FUZZ_SEEDS names a folder. */
void fuzz_make_seeds(void);
void fuzz_add_seed(const void *choices, size_t choice_count, fuzz_bytes rest);

/* An input that is being changed. */
typedef struct {
  unsigned char *at;
  size_t count, room;
  uint64_t seed, draws;
  bool is_changed;
} fuzz_draft;

/* A target that has changes of its own to make defines this too, with the help of those below it. */
void fuzz_mutate(fuzz_draft *draft);
size_t fuzz_random(fuzz_draft *draft, size_t below);
#define FUZZ_RANDOM_ITEM(draft, list) ((list)[fuzz_random((draft), NNTC_COUNT(list))])
size_t fuzz_random_line(fuzz_draft *draft); /* Where it starts. */
const char *fuzz_random_number(fuzz_draft *draft);
void fuzz_replace(fuzz_draft *draft, size_t begin, size_t end, const void *with, size_t count); /* If there is room. */

/* Inputs start with a few bytes that choose among ways to read the rest. This takes one, as a number below `ways`. */
size_t fuzz_choose(fuzz_bytes *input, size_t ways);
#define FUZZ_PICK(input, list) ((list)[fuzz_choose((input), NNTC_COUNT(list))])

/* Takes the bytes before the separator, which becomes a null. */
fuzz_bytes fuzz_take(fuzz_bytes *input, char separator);

/* Leaves slashes only between letters or digits, so a path gets no further out than "..", which is ours too.
 * Any input that can name a path needs this. */
void fuzz_confine(fuzz_bytes text);

void fuzz_write(const char *path, fuzz_bytes bytes);
void fuzz_write_gzipped(const char *path, fuzz_bytes bytes);
fuzz_bytes fuzz_read(const char *path); /* Free it. */
bool fuzz_same_files(const char *first, const char *second);

_Noreturn void fuzz_fail(const char *file, int line, const char *claim);
#define CHECK(claim) ((claim) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #claim))

/* Whether the call succeeds. If not, it must leave a message of its own, as one line of UTF-8. */
#define SUCCEEDS(call) (fuzz_forget_error(), fuzz_check_status((call)))
void fuzz_forget_error(void);
bool fuzz_check_status(int status);

/* Its warnings are checked like messages. */
const nntc_context *fuzz_context(void);

/* A compiled model, from an INI text with spaces for line ends. */
nntc_model *fuzz_model(const char *words, nntc_mode mode);

/* Gives the model a few samples that suit any port, and then trains or predicts. These may fail, but only cleanly. */
void fuzz_give_samples(nntc_model *model);
void fuzz_train(nntc_model *model, int64_t steps);
void fuzz_predict(nntc_model *model);

/* Whether a step of the compiled model is quick. */
bool fuzz_is_small(const nntc_model *model);

/* Reads the first samples of a source, if it opens. They must be fit for its ports. Returns their CRC, or else 0. */
uint32_t fuzz_read_dataset(const nntc_data_source *source);

#endif
