/* Saves a compiled model's weights to files. */
#ifndef NNTC_MODEL_SAVE_H
#define NNTC_MODEL_SAVE_H

#include "nntrainer-c/model/model.h"

typedef struct {
  nntc_paths from; /* Files to take the weights from, so that the model needs no memory for them. There may be none. */
  const char *dtype; /* Null stands for [Model] save_dtype. */
  uint32_t flags;
  int64_t epochs;                 /* The epochs done, which a .bin file records. */
  const nntc_destination *stream; /* A descriptor or a callback, or null. The path is then only a name for messages. */
  nntc_encoder_choice encoders;
} nntc_save_options;

/* Saves the weights. The best weights are saved by passing the settings' own save_best_path; any other name for that
 * file is refused. */
nntc_status nntc_save_weights(nntc_compiled_model *model, const char *path, nntc_save_options options);

/* Saves every weight exactly, and the extras. Except for a dry run, the session must have started. */
nntc_status nntc_save_weights_with_extras(nntc_compiled_model *model, const nntc_destination *to,
                                          const nntc_file_extras *extras, uint32_t flags);

/* Implements nntc_model_save_report. */
nntc_status nntc_save_text_report(const nntc_compiled_model *model, const char *path, const char *signature,
                                  const char *text);

#endif
