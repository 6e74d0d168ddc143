/* Optimizers and their schedulers. */
#include "api/ml/model.h"
#include "base/sizes.h"

static const char *const optimizer_names[] = {[ML_TRAIN_OPTIMIZER_TYPE_ADAM] = "adam",
                                              [ML_TRAIN_OPTIMIZER_TYPE_SGD] = "sgd",
                                              [ML_TRAIN_OPTIMIZER_TYPE_ADAMW] = "adamw"};

static const char *const scheduler_names[] = {[ML_TRAIN_LR_SCHEDULER_TYPE_CONSTANT] = "constant",
                                              [ML_TRAIN_LR_SCHEDULER_TYPE_EXPONENTIAL] = "exponential",
                                              [ML_TRAIN_LR_SCHEDULER_TYPE_STEP] = "step",
                                              [ML_TRAIN_LR_SCHEDULER_TYPE_COSINE] = "cosine"};

int ml_train_optimizer_create(ml_train_optimizer_h *optimizer, ml_train_optimizer_type_e type) {
  NNTC_ML_REQUIRE_GIVEN(optimizer);
  if ((size_t)type >= NNTC_COUNT(optimizer_names)) return NNTC_ML_REFUSE("there is no optimizer type %d", (int)type);
  nntc_ml_object *object;
  const nntc_status status =
      nntc_ml_create_typed(NNTC_ML_OPTIMIZER, sizeof(nntc_ml_optimizer), optimizer_names[type], &object);
  return nntc_ml_return_handle(status, object, optimizer);
}

void nntc_ml_destroy_optimizer(nntc_ml_object *optimizer) {
  if (optimizer) nntc_ml_destroy(((nntc_ml_optimizer *)optimizer)->scheduler);
  nntc_ml_destroy(optimizer);
}

int ml_train_optimizer_destroy(ml_train_optimizer_h optimizer) {
  nntc_ml_object *object = nntc_ml_find_unattached(optimizer, NNTC_ML_OPTIMIZER);
  NNTC_ML_REQUIRE_FOUND(object);
  nntc_ml_destroy_optimizer(object);
  return ML_ERROR_NONE;
}

int ml_train_optimizer_set_property(ml_train_optimizer_h optimizer, ...) {
  nntc_ml_object *object = nntc_ml_find(optimizer, NNTC_ML_OPTIMIZER);
  NNTC_ML_REQUIRE_FOUND(object);
  const nntc_ml_target target = {NNTC_SECTION_OPTIMIZER, nntc_ml_type_of(object), nntc_ml_set_on_object, object};
  va_list texts;
  va_start(texts, optimizer);
  const nntc_status status = nntc_ml_set_list(target, texts);
  va_end(texts);
  return nntc_ml_code(status);
}

int ml_train_optimizer_set_property_with_single_param(ml_train_optimizer_h optimizer, const char *single_param) {
  return ml_train_optimizer_set_property(optimizer, single_param, NULL);
}

int ml_train_optimizer_set_lr_scheduler(ml_train_optimizer_h optimizer, ml_train_lr_scheduler_h lr_scheduler) {
  nntc_ml_optimizer *owner = nntc_ml_find(optimizer, NNTC_ML_OPTIMIZER);
  NNTC_ML_REQUIRE_FOUND(owner);
  nntc_ml_object *scheduler = nntc_ml_find_unattached(lr_scheduler, NNTC_ML_SCHEDULER);
  NNTC_ML_REQUIRE_FOUND(scheduler);
  if (owner->object.owner && owner->object.owner->is_compiled) {
    return NNTC_FAIL(ML_ERROR_NOT_SUPPORTED, "%s: the model is already compiled", __func__);
  }
  nntc_ml_attach(&owner->object, &owner->scheduler, scheduler);
  return ML_ERROR_NONE;
}

int ml_train_lr_scheduler_create(ml_train_lr_scheduler_h *lr_scheduler, ml_train_lr_scheduler_type_e type) {
  NNTC_ML_REQUIRE_GIVEN(lr_scheduler);
  if ((size_t)type >= NNTC_COUNT(scheduler_names)) return NNTC_ML_REFUSE("there is no scheduler type %d", (int)type);
  nntc_ml_object *object;
  const nntc_status status = nntc_ml_create_typed(NNTC_ML_SCHEDULER, sizeof *object, scheduler_names[type], &object);
  return nntc_ml_return_handle(status, object, lr_scheduler);
}

int ml_train_lr_scheduler_destroy(ml_train_lr_scheduler_h lr_scheduler) {
  return nntc_ml_destroy_unattached(lr_scheduler, NNTC_ML_SCHEDULER);
}

int ml_train_lr_scheduler_set_property(ml_train_lr_scheduler_h lr_scheduler, ...) {
  nntc_ml_object *object = nntc_ml_find(lr_scheduler, NNTC_ML_SCHEDULER);
  NNTC_ML_REQUIRE_FOUND(object);
  const nntc_ml_target target = {NNTC_SECTION_SCHEDULER, nntc_ml_type_of(object), nntc_ml_set_on_object, object};
  va_list texts;
  va_start(texts, lr_scheduler);
  const nntc_status status = nntc_ml_set_list(target, texts);
  va_end(texts);
  return nntc_ml_code(status);
}

int ml_train_lr_scheduler_set_property_with_single_param(ml_train_lr_scheduler_h lr_scheduler,
                                                         const char *single_param) {
  return ml_train_lr_scheduler_set_property(lr_scheduler, single_param, NULL);
}
