/* Reading, checking and combining models' descriptions, as an editor or another API on top of this one does.
 * A model that is never compiled can serve just to hold sections. Names ignore case. */
#ifndef NNTC_DESCRIPTION_H
#define NNTC_DESCRIPTION_H

#include <stdbool.h>

#include "nntc/model.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { NNTC_MAX_SECTIONS = 20000 };

typedef enum nntc_section_kind {
  NNTC_SECTION_LAYER = 0,
  NNTC_SECTION_MODEL = 1,
  NNTC_SECTION_OPTIMIZER = 2,
  NNTC_SECTION_SCHEDULER = 3,
  NNTC_SECTION_DATASET = 4,
} nntc_section_kind;

/* What a section of that name is, given that it has a type. Every name that is not reserved means a layer. */
NNTC_API nntc_section_kind nntc_section_kind_of(const char *name);

/* Later releases may add fields at the ends of these two. A line of 0 means that a call made it, not a file. */
typedef struct nntc_section_info {
  const char *name;
  nntc_section_kind kind;
  const char *file; /* May be null if no line is from a file. */
  int line;
} nntc_section_info;

typedef struct nntc_key_info {
  const char *key;
  const char *value;
  int line;
} nntc_key_info;

/* These three show the description as it was given, without defaults, and return null for what it lacks. Results are
 * valid until the description changes, and a section's struct only until the next is asked for. */
NNTC_API const nntc_section_info *nntc_model_section(nntc_model *model, size_t index);
NNTC_API const nntc_key_info *nntc_model_key(const nntc_model *model, const char *section, size_t index);
NNTC_API const char *nntc_model_get(const nntc_model *model, const char *section, const char *key);

/* Before compiling: splices in the backbones, replaces NNTrainer's older sections and keys with the usual ones, and
 * checks [Model], [Optimizer] and [LearningRateScheduler]. A failure changes nothing. */
NNTC_API nntc_status nntc_model_expand(nntc_model *model);

/* Copies a section of `from`, with its generator if it has one, in place of any section of that name. A new section
 * goes last. Messages still cite the lines that it came from. Relative paths start from the model's own INI file; if it
 * has none and is not compiled, it takes that of `from`. A compiled model takes only dataset sections. */
NNTC_API nntc_status nntc_model_copy_section(nntc_model *model, const char *name, const nntc_model *from,
                                             const char *from_name);

/* The strings are static. */
typedef struct nntc_key_names {
  const char *name;
  const char *alias; /* Null if the key has no second name. */
} nntc_key_names;

/* Checks one value on its own, for a section of that kind. Layers, optimizers and schedulers need their `type`, and
 * with a null key only that is checked. Whether keys fit together is left to compiling. `names` may be null. */
NNTC_API nntc_status nntc_check_key(const nntc_context *context, nntc_section_kind kind, const char *type,
                                    const char *key, const char *value, nntc_key_names *names);

/* Whether a layer of that type needs no input, and so does not read the section above it. */
NNTC_API bool nntc_layer_type_is_source(const nntc_context *context, const char *type);

#ifdef __cplusplus
}
#endif
#endif
