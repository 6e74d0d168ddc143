/* What the public handles hold, and the checks that public functions make before they call the library's internals. */
#ifndef NNTC_API_HANDLES_H
#define NNTC_API_HANDLES_H

#include "api/guard.h"
#include "nntc/nntc.h"
#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/model/free_sizes.h"
#include "nntrainer-c/train/trainer.h"
#include "tensor/views/handle.h"

struct nntc_model {
  nntc_document document;
  nntc_backbones backbones;
  nntc_trainer trainer; /* Its model is null until this one is compiled. */
  nntc_guard guard;
  nntc_mode mode;
  bool has_inferred_shape; /* The description leaves an input's shape out. */
  bool awaits_weights;     /* Nothing else gives that shape, so the first load compiles the model. */
  nntc_metrics metrics;    /* The result of the last evaluation. */
  nntc_weight_info weight; /* These five hold the last result of their getters. */
  nntc_nntrainer_weight_info nntrainer_weight;
  nntc_section_info section;
  nntc_entry_info entry;
  nntc_update_info update;
};

/* Returns null unless the model exists and is compiled. */
static inline nntc_compiled_model *nntc_compiled(const nntc_model *model) {
  return model ? model->trainer.model : NULL;
}

/* These set the error message for a public function that refuses its call. */
void nntc_refuse_call(const char *function, const char *complaint);
void nntc_refuse_uncompiled(const nntc_model *model, const char *function);

/* Lets weights that are about to be read give the shape of an input, where the description leaves it out. */
nntc_status nntc_compile_for_files(nntc_model *model, nntc_paths files);

/* Compiles the model again if data that is about to be used needs other sizes, where an imported network leaves
 * those free. See model/free_sizes.h. */
nntc_status nntc_fit_to_data(nntc_model *model, nntc_sized_data data);

static inline bool nntc_all_given(const char *const *texts, size_t count) {
  bool given = texts && count;
  for (size_t i = 0; given && i < count; i++) given = texts[i];
  return given;
}

#define NNTC_REQUIRE(condition, complaint)                                           \
  do {                                                                               \
    if (!(condition)) return nntc_refuse_call(__func__, (complaint)), NNTC_BAD_CALL; \
  } while (0)

#define NNTC_REQUIRE_GIVEN(argument) NNTC_REQUIRE(argument, #argument " is null")
#define NNTC_REQUIRE_COMPILED(model)                                                            \
  do {                                                                                          \
    if (!nntc_compiled(model)) return nntc_refuse_uncompiled((model), __func__), NNTC_BAD_CALL; \
  } while (0)
/* For a call that goes on to nntc_compile_for_files. */
#define NNTC_ENTER_TO_LOAD(model)                                         \
  if (!(model) || !(model)->awaits_weights) NNTC_REQUIRE_COMPILED(model); \
  NNTC_ENTER(model)
#define NNTC_ENTER_COMPILED(model) \
  NNTC_REQUIRE_COMPILED(model);    \
  NNTC_ENTER(model)

#define NNTC_REQUIRE_MEMORY(tensor)                         \
  NNTC_REQUIRE((tensor) && nntc_view_of(tensor)->raw->data, \
               #tensor " is empty: it is null, or its pool is not allocated")

/* A function that makes a handle clears it first, so that the caller may destroy it whatever happened. */
#define NNTC_REQUIRE_PLACE_FOR(handle) \
  do {                                 \
    NNTC_REQUIRE_GIVEN(handle);        \
    *(handle) = NULL;                  \
  } while (0)

#endif
