/* NNTrainer's C API, for programs that were written against it. New programs are better served by nntc/nntc.h.
 *
 * Properties are texts such as "unit=10" or "unit=10 | activation=relu", in a list that ends with NULL. Their keys are
 * those of the matching INI section, and their paths start from the working directory.
 *
 * Whatever is attached belongs to its owner and is destroyed with it; until then its handle stays good. Whatever is
 * replaced returns to the caller. A handle that has been destroyed is refused. One thread at a time may use a model
 * and what is attached to it. */
#ifndef NNTC_NNTRAINER_H
#define NNTC_NNTRAINER_H

#include "ml-api-common.h"
#include "nntc/status.h"
#include "nntrainer-api-common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void *ml_train_model_h;
typedef void *ml_train_layer_h;
typedef void *ml_train_optimizer_h;
typedef void *ml_train_lr_scheduler_h;
typedef void *ml_train_dataset_h;

NNTC_API int ml_train_model_construct(ml_train_model_h *model);
NNTC_API int ml_train_model_construct_with_conf(const char *model_conf, ml_train_model_h *model);
NNTC_API int ml_train_model_destroy(ml_train_model_h model);

/* Appends the layer. Without a name property it is named after its type, with a number. */
NNTC_API int ml_train_model_add_layer(ml_train_model_h model, ml_train_layer_h layer);
NNTC_API int ml_train_model_get_layer(ml_train_model_h model, const char *layer_name, ml_train_layer_h *layer);
NNTC_API int ml_train_model_set_optimizer(ml_train_model_h model, ml_train_optimizer_h optimizer);

/* The dataset needs training samples. The modes that it lacks keep their earlier sources. */
NNTC_API int ml_train_model_set_dataset(ml_train_model_h model, ml_train_dataset_h dataset);

/* Takes [Model] properties. Afterwards the layers, the optimizer and its scheduler are fixed. */
NNTC_API int ml_train_model_compile(ml_train_model_h model, ...);

/* Trains, validates after each epoch, and tests. It takes epochs, batch_size, continue_train, drop_last, save_path and
 * save_best_path, which hold for later runs too. */
NNTC_API int ml_train_model_run(ml_train_model_h model, ...);

/* Free the text. */
NNTC_API int ml_train_model_get_summary(ml_train_model_h model, ml_train_summary_type_e verbosity, char **summary);

/* For a compiled model. Dimensions are N, C, H, W. Destroy the handles that you get. */
NNTC_API int ml_train_model_get_input_tensors_info(ml_train_model_h model, ml_tensors_info_h *info);
NNTC_API int ml_train_model_get_output_tensors_info(ml_train_model_h model, ml_tensors_info_h *info);
NNTC_API int ml_train_model_get_weight(ml_train_model_h model, const char *layer_name, ml_tensors_data_h *weight,
                                       ml_tensors_info_h *info);

/* Weights are in NNTrainer's format, unless the name ends in .safetensors. An INI file is never overwritten.
 * Saving, and loading weights, need a compiled model. An INI file is loaded once, before compiling. */
NNTC_API int ml_train_model_save(ml_train_model_h model, const char *file_path, ml_train_model_format_e format);
NNTC_API int ml_train_model_load(ml_train_model_h model, const char *file_path, ml_train_model_format_e format);

NNTC_API int ml_train_layer_create(ml_train_layer_h *layer, ml_train_layer_type_e type);
NNTC_API int ml_train_layer_destroy(ml_train_layer_h layer);
NNTC_API int ml_train_layer_set_property(ml_train_layer_h layer, ...);

NNTC_API int ml_train_optimizer_create(ml_train_optimizer_h *optimizer, ml_train_optimizer_type_e type);
NNTC_API int ml_train_optimizer_destroy(ml_train_optimizer_h optimizer);
NNTC_API int ml_train_optimizer_set_property(ml_train_optimizer_h optimizer, ...);
NNTC_API int ml_train_optimizer_set_lr_scheduler(ml_train_optimizer_h optimizer, ml_train_lr_scheduler_h lr_scheduler);

NNTC_API int ml_train_lr_scheduler_create(ml_train_lr_scheduler_h *lr_scheduler, ml_train_lr_scheduler_type_e type);
NNTC_API int ml_train_lr_scheduler_destroy(ml_train_lr_scheduler_h lr_scheduler);
NNTC_API int ml_train_lr_scheduler_set_property(ml_train_lr_scheduler_h lr_scheduler, ...);

NNTC_API int ml_train_dataset_create(ml_train_dataset_h *dataset);
NNTC_API int ml_train_dataset_destroy(ml_train_dataset_h dataset);

/* These replace the mode's source. The generator is called on the thread that runs the model. */
NNTC_API int ml_train_dataset_add_generator(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode,
                                            ml_train_datagen_cb cb, void *user_data);
NNTC_API int ml_train_dataset_add_file(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, const char *file);

/* A generator's pointer takes two arguments: "user_data", pointer. */
NNTC_API int ml_train_dataset_set_property_for_mode(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, ...);

/* These are the older constructors. Only the training source is required, and properties go to every mode that has a
 * source. */
NNTC_API int ml_train_dataset_create_with_generator(ml_train_dataset_h *dataset, ml_train_datagen_cb train_cb,
                                                    ml_train_datagen_cb valid_cb, ml_train_datagen_cb test_cb);
NNTC_API int ml_train_dataset_create_with_file(ml_train_dataset_h *dataset, const char *train_file,
                                               const char *valid_file, const char *test_file);
NNTC_API int ml_train_dataset_set_property(ml_train_dataset_h dataset, ...);

/* For bindings that cannot pass a list: one text, or NULL for none. */
NNTC_API int ml_train_model_compile_with_single_param(ml_train_model_h model, const char *single_param);
NNTC_API int ml_train_model_run_with_single_param(ml_train_model_h model, const char *single_param);
NNTC_API int ml_train_layer_set_property_with_single_param(ml_train_layer_h layer, const char *single_param);
NNTC_API int ml_train_optimizer_set_property_with_single_param(ml_train_optimizer_h optimizer,
                                                               const char *single_param);
NNTC_API int ml_train_lr_scheduler_set_property_with_single_param(ml_train_lr_scheduler_h lr_scheduler,
                                                                  const char *single_param);
NNTC_API int ml_train_dataset_set_property_for_mode_with_single_param(ml_train_dataset_h dataset,
                                                                      ml_train_dataset_mode_e mode,
                                                                      const char *single_param);

#ifdef __cplusplus
}
#endif
#endif
