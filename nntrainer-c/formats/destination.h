/* Saving to an application's descriptor or callback. Messages leave out the name, which callers add. */
#ifndef NNTC_FORMATS_DESTINATION_H
#define NNTC_FORMATS_DESTINATION_H

#include "base/context.h"
#include "nntrainer-c/formats/checkpoint_slots.h"

/* One file on its way there. */
typedef struct {
  nntc_destination to;
  bool is_checkpoint;
  nntc_checkpoint_slot place; /* Within a descriptor's file. */
  bool is_unfinished;         /* Closing would empty that file again. */
} nntc_stream_output;

/* Returns the path, or a name for messages. */
const char *nntc_destination_name(const nntc_destination *to);

/* Checks that the destination can take a file of that size, and writes nothing. */
nntc_status nntc_stream_output_open(nntc_stream_output *output, const nntc_destination *to, bool is_checkpoint,
                                    int64_t bytes);

/* The first write is at the offset 0, and a callback takes the rest in order. */
nntc_status nntc_stream_output_write(nntc_stream_output *output, int64_t offset, const void *bytes, size_t count);
nntc_status nntc_stream_output_commit(nntc_stream_output *output);
void nntc_stream_output_close(nntc_stream_output *output);

/* Makes a copy that has its own path or descriptor. Releasing accepts null. */
nntc_status nntc_destination_keep(const nntc_context *context, const nntc_destination *to, nntc_destination **kept);
void nntc_destination_release(const nntc_context *context, nntc_destination *kept);

#endif
