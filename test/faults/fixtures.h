/* The files in test/api/formats/dense and table, and what each must give. */
#ifndef NNTC_TEST_FAULTS_FIXTURES_H
#define NNTC_TEST_FAULTS_FIXTURES_H

#include "../support/cases.h"

#define FORMATS NNTC_SOURCE_DIR "/test/api/formats/"

typedef struct {
  const char *folder, *name;
  uint32_t weights; /* The sum of the CRC-32s of their values. */
  float outputs[2]; /* For the last sample. */
  const char *class_name;
  const char *changes; /* To the folder's model.ini. */
  const char *base;    /* It is loaded first. */
  double final_loss;   /* Of a checkpoint's run, once it has been resumed and finished. */
  bool is_typical;     /* It stands for others of its kind where testing is slow. */
} fixture;

/* It ends with a zeroed row. */
extern const fixture fixtures[];

typedef struct {
  char text[4096];
} path_text;

path_text path_in(const fixture *f, const char *name);

/* Compiled, with nothing loaded. */
nntc_model *model_for(const fixture *f);

/* After the fixture's base, if it has one. */
nntc_status load_in_place_of(const fixture *f, nntc_model *model, nntc_file file);

uint32_t checksum_of_weights(nntc_model *model);

#endif
