/* What the handles of nntrainer.h stand for. A handle is a number that is never given out twice, so that a dead one, or
 * one of another kind, is refused without touching freed memory. */
#ifndef NNTC_API_ML_OBJECTS_H
#define NNTC_API_ML_OBJECTS_H

#include "nntrainer-c/frontends/ini/document.h"
#include "nntrainer.h"

typedef enum {
  NNTC_ML_MODEL,
  NNTC_ML_LAYER,
  NNTC_ML_OPTIMIZER,
  NNTC_ML_SCHEDULER,
  NNTC_ML_DATASET,
  NNTC_ML_INFO,
  NNTC_ML_DATA,
} nntc_ml_kind;

/* The start of every object, and all of a layer, scheduler or dataset. */
typedef struct nntc_ml_object {
  void *handle;
  nntc_ml_kind kind;
  struct nntc_ml_object *owner;
  nntc_document keys; /* The sections that it adds to a model. Its region holds the object itself. */
  bool is_fixed;      /* A compiled model, whose parts can no longer change. */
} nntc_ml_object;

/* Gives `bytes` of zeros that start with the object. */
nntc_status nntc_ml_create(nntc_ml_kind kind, size_t bytes, nntc_ml_object **object);
void nntc_ml_destroy(nntc_ml_object *object); /* Accepts null. */

/* The object, or null with the message set. The second also refuses one that has an owner. */
void *nntc_ml_find(void *handle, nntc_ml_kind kind);
void *nntc_ml_find_unattached(void *handle, nntc_ml_kind kind);

/* Hands a new object to the caller, or after a failure destroys it. */
int nntc_ml_hand_out(nntc_status status, nntc_ml_object *object, void **handle);

/* For an object that owns no others. */
int nntc_ml_destroy_unattached(void *handle, nntc_ml_kind kind);

/* What it replaces returns to the caller. */
void nntc_ml_attach(nntc_ml_object *owner, nntc_ml_object **place, nntc_ml_object *object);

int nntc_ml_code(nntc_status status);

#define NNTC_ML_REFUSE(...) NNTC_FAIL(ML_ERROR_INVALID_PARAMETER, __VA_ARGS__)
#define NNTC_ML_REQUIRE_GIVEN(argument) \
  if (!(argument)) return NNTC_ML_REFUSE("%s: " #argument " is null", __func__)
#define NNTC_ML_REQUIRE_FOUND(object) \
  if (!(object)) return nntc_error_context("%s", __func__), ML_ERROR_INVALID_PARAMETER

#endif
