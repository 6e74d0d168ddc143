/* What the handles of nntrainer.h stand for. A handle is a number that is never given out twice, so that a dead one, or
 * one of another kind, is refused without touching freed memory. */
#ifndef NNTC_API_ML_OBJECTS_H
#define NNTC_API_ML_OBJECTS_H

#include "base/region.h"
#include "nntc/nntc.h"
#include "nntrainer.h"

#define NNTC_ML_MODEL_SECTION "Model"
#define NNTC_ML_LAYER_SECTION "layer" /* A layer's name replaces it in the model. */
#define NNTC_ML_OPTIMIZER_SECTION "Optimizer"
#define NNTC_ML_SCHEDULER_SECTION "LearningRateScheduler"

typedef enum {
  NNTC_ML_MODEL,
  NNTC_ML_LAYER,
  NNTC_ML_OPTIMIZER,
  NNTC_ML_SCHEDULER,
  NNTC_ML_DATASET,
  NNTC_ML_INFO,
  NNTC_ML_DATA,
} nntc_ml_kind;

/* The start of every object, and all of a scheduler. */
typedef struct nntc_ml_object {
  void *handle;
  nntc_ml_kind kind;
  struct nntc_ml_object *owner;
  nntc_region region;      /* Holds the object itself. */
  nntc_model *description; /* The sections that it adds to a model. It is never compiled, and null for tensors. */
  bool is_compiled;        /* Of a model, whose parts can then no longer change. */
} nntc_ml_object;

/* Gives `bytes` of zeros that start with the object. The caller destroys it, even after a failure. */
nntc_status nntc_ml_create(nntc_ml_kind kind, size_t bytes, nntc_ml_object **object);
void nntc_ml_destroy(nntc_ml_object *object); /* Accepts null. */

/* The object, or null with the message set. The second also refuses one that has an owner. */
void *nntc_ml_find(void *handle, nntc_ml_kind kind);
void *nntc_ml_find_unattached(void *handle, nntc_ml_kind kind);

/* Gives the caller a new object's handle, or after a failure destroys the object. */
int nntc_ml_return_handle(nntc_status status, nntc_ml_object *object, void **handle);

/* For an object that owns no others. */
int nntc_ml_destroy_unattached(void *handle, nntc_ml_kind kind);

/* What it replaces returns to the caller. */
void nntc_ml_attach(nntc_ml_object *owner, nntc_ml_object **place, nntc_ml_object *object);

int nntc_ml_code(nntc_status status);

#define NNTC_ML_REFUSE(...) NNTC_FAIL(ML_ERROR_INVALID_PARAMETER, __VA_ARGS__)
#define NNTC_ML_REQUIRE_GIVEN(argument) \
  if (!(argument)) return NNTC_ML_REFUSE("%s: " #argument " is null", __func__)
#define NNTC_ML_REQUIRE_FOUND(object)     \
  do {                                    \
    if (!(object)) {                      \
      nntc_error_context("%s", __func__); \
      return ML_ERROR_INVALID_PARAMETER;  \
    }                                     \
  } while (0)

/* NNTC_TRY for the codes of nntrainer.h. */
#define NNTC_ML_TRY(call)                     \
  do {                                        \
    const int tried = (call);                 \
    if (tried != ML_ERROR_NONE) return tried; \
  } while (0)

#endif
