/* Training as an app does it: on its own samples, a few steps at a time, and across being cancelled or killed. */
#ifndef NNTC_TRAINING_H
#define NNTC_TRAINING_H

#include "nntc/run.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives a compiled model the samples of a split, in place of any files that its section names. The arrays are as for
 * nntc_model_train_batch, and are not copied: they must stay as they are until they are replaced, or the model is
 * destroyed. A count of 0 takes them away. New samples for training or validation restart an unfinished epoch. */
NNTC_API nntc_status nntc_model_set_samples(nntc_model *model, nntc_split split, int64_t count,
                                            const float *const *inputs, const float *const *labels);

/* Does the same for tensors, which are as for nntc_model_train_tensors but may hold any number of samples. All their
 * values are checked at once. Neither the tensors nor their memory may be freed while the model has them. */
NNTC_API nntc_status nntc_model_set_sample_tensors(nntc_model *model, nntc_split split, nntc_tensor *const *inputs,
                                                   nntc_tensor *const *labels);

/* Fills in one sample, which starts as zeros, or returns false to fail the call that wants it. It is asked in any
 * order, on the thread that runs the model, and must not call the model. */
typedef bool (*nntc_sample_fn)(void *user_data, int64_t index, float *const *inputs, float *const *labels);

/* Does the same for samples that a function makes. */
NNTC_API nntc_status nntc_model_set_sample_function(nntc_model *model, nntc_split split, int64_t count,
                                                    nntc_sample_fn make, void *user_data);

/* Fills in the next sample, and sets *last with the last one of an epoch. Any result but 0 fails the call that wants
 * the sample. It runs on the thread that runs the model, and may read the model's weights and, during training, save
 * them. */
typedef int (*nntc_generator_fn)(float **inputs, float **labels, bool *last, void *user_data);

/* For samples that come only in sequence, or whose number is unknown. Before or after compiling, it gives the split's
 * section the type `generator` and removes its paths. Samples from the three calls above take precedence. */
NNTC_API nntc_status nntc_model_set_generator(nntc_model *model, nntc_split split, nntc_generator_fn make,
                                              void *user_data);

/* Trains as nntc_model_train does, but always continues from where the run is, and pauses after that many steps. A
 * pause saves nothing, and changes no result. Between calls the model may predict, evaluate and save. */
NNTC_API nntc_status nntc_model_train_steps(nntc_model *model, int64_t steps, nntc_progress_fn on_step,
                                            void *user_data);

/* A cancelled nntc_model_train or nntc_model_train_steps stops before its next batch, saves as the keys say, and
 * returns NNTC_CANCELLED. nntc_model_train_steps can go on from there. nntc_cancel and nntc_model_cancel are the only
 * calls that are safe from any thread, and from a signal handler. */

/* Stands for one job of the application, which may span several training calls and models. Start it as zeros. */
typedef struct nntc_cancel_token {
  bool is_cancelled; /* Only the library may touch it. */
} nntc_cancel_token;

/* Cancels the job for good: the training calls that are under way with this token, and all later ones. So a request is
 * not lost if it comes before its job trains, and cannot stop another job if it comes after. */
NNTC_API void nntc_cancel(nntc_cancel_token *token);

/* Sets the token of the training calls that follow, or given null removes it. It must last until it is replaced, or the
 * model is destroyed. */
NNTC_API nntc_status nntc_model_set_cancel_token(nntc_model *model, const nntc_cancel_token *token);

/* Cancels the training call that is under way. Between calls, it cancels the model's first, or the one that continues a
 * paused run. Once a call has ended in any other way, a request is taken to have come too late, and has no effect. */
NNTC_API void nntc_model_cancel(nntc_model *model);

/* Later releases may add fields at the end. */
typedef struct nntc_run_info {
  int64_t steps;
  int64_t epochs;   /* Those that are over. */
  double loss;      /* The mean over the latest epoch's samples. */
  bool is_finished; /* All epochs are done, or [Model] patience has run out. */

  /* Those that have not been measured have 0 samples. */
  nntc_metrics validation; /* After the latest epoch. */
  nntc_metrics before;     /* Under keep_best or patience: of the weights that the run started from... */
  nntc_metrics best;       /* ...and of the best so far. */
  int64_t best_epoch;      /* 0 while none has beaten the start. */

  int64_t round_samples; /* Those that steps have seen since the round began; see federated.h. */
} nntc_run_info;

/* How far training has come. It is null for a model that is not compiled, and each call renews it. */
NNTC_API const nntc_run_info *nntc_model_run_info(nntc_model *model);

/* Saves a checkpoint, as safely as nntc_model_save_weights. [Model] checkpoint_path does so automatically.
 * Of the frozen weights that came with the model or from a weight file it holds only checksums, and where that file is.
 */
NNTC_API nntc_status nntc_model_save_checkpoint(nntc_model *model, const char *path);

/* Restores a checkpoint into a model that is compiled for training, so that the next nntc_model_train continues its
 * run. A checkpoint of other layers or another optimizer is refused, and changes nothing. Unless the model has the
 * checkpoint's base already, that is loaded from where it was, relative to the checkpoint's folder. */
NNTC_API nntc_status nntc_model_resume(nntc_model *model, const char *path);

#ifdef __cplusplus
}
#endif
#endif
