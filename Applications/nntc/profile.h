/* Where the time of a step goes, op by op. */
#ifndef NNTC_COMMAND_PROFILE_H
#define NNTC_COMMAND_PROFILE_H

#include "print.h"

typedef struct profile profile;

/* Records the ops of the model's steps from now on. */
profile *start_profile(nntc_model *model);
void count_profiled_step(profile *p);
void release_profile(profile *p);

/* Both measure the machine's roofline too. */
void print_profile(profile *p);
void add_profile_json(profile *p, json_t *report);

#endif
