/* Describing a model and compiling it. One thread at a time may use a model. */
#ifndef NNTC_MODEL_H
#define NNTC_MODEL_H

#include "nntc/context.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_model nntc_model;

typedef enum nntc_mode {
  NNTC_TRAINING = 0,  /* Can train, evaluate and predict. */
  NNTC_INFERENCE = 1, /* Can evaluate and predict, in less memory. */
} nntc_mode;

NNTC_API nntc_status nntc_model_create(const nntc_context *context, nntc_model **model);

/* Frees the model. Called from one of the model's own callbacks, it stops the call under way, which frees the model as
 * it returns. The context must last until then. Of the callbacks, only that for progress may run or change the model.
 */
NNTC_API void nntc_model_destroy(nntc_model *model);

/* Fills an empty model from an INI file. */
NNTC_API nntc_status nntc_model_read_ini(nntc_model *model, const char *path);

/* Writes the description as one INI file that reads back to the same model: backbones are spliced in, and paths are
 * made to hold from the new file's folder. An earlier file is replaced whole or not at all. */
NNTC_API nntc_status nntc_model_write_ini(const nntc_model *model, const char *path);

/* Sets one key as a line of the INI file would, replacing an earlier value; a null value removes the key.
 * A null section stands for [Model], or for a learning rate, whichever section holds the rate; learning_rate then also
 * stands for a schedule's max_learning_rate.
 * A new section goes last, so these calls alone can describe a whole model. Compiling checks keys and values.
 * A compiled model checks them at once, and a value that is refused leaves the earlier one in force. It takes only
 * these:
 * - Between any two steps, also from a progress callback: [Model] epochs, memory_budget, seed and threads, and the
 *   learning_rate, max_learning_rate and min_learning_rate of [Optimizer] or [LearningRateScheduler].
 * - Between training calls: [Model] batch_size, train and freeze, which recompile the model and keep its weights and
 *   moments; drop_last, continue_train, save_path, save_best_path and checkpoint_path; and the keys of its datasets.
 *   Other batches for training or validation restart an unfinished epoch. */
NNTC_API nntc_status nntc_model_set(nntc_model *model, const char *section, const char *key, const char *value);

/* Checks the description and plans all memory. It opens no data and allocates no pool: the first call that needs
 * the weights does that. After a failure the description may be corrected.
 * Only if the first layer has no input_shape does it read [train_set], for the shape of its samples. Weights that are
 * loaded next override that shape. Where [train_set] cannot give one, the first load finishes compiling, and until then
 * the model has no plan and no ports. */
NNTC_API nntc_status nntc_model_compile(nntc_model *model, nntc_mode mode);

/* Compiles as nntc_model_compile does, but looks for a missing input_shape in these weight files first, and fails if
 * nothing gives it. For inference, a network that came without keys gains the LoRA keys that their adapters need. It
 * loads nothing, and the count may be 0. */
NNTC_API nntc_status nntc_model_compile_for_weights(nntc_model *model, nntc_mode mode, const char *const *paths,
                                                    size_t path_count);

#ifdef __cplusplus
}
#endif
#endif
