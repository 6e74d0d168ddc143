/* Safetensors files whose offsets and checksum are made right, so that a mutation reaches the code behind them. */
#ifndef NNTC_TEST_FUZZ_SAFETENSORS_H
#define NNTC_TEST_FUZZ_SAFETENSORS_H

#include "test/fuzz/harness.h"

/* The input is a choice of what to make right, the JSON header, a null, and the tensors' bytes. */
void fuzz_write_safetensors(const char *path, fuzz_bytes input);

/* Adds the file in that form, after two choices of the target's own. */
void fuzz_add_safetensors_seed(size_t first_choice, size_t second_choice, const char *path);

#endif
