/* Weights in the form that a kernel reads, which inference keeps between steps. Packing changes no result, so any
 * weight can do without it. Ops that would pack the same bytes share them, also across programs. */
#ifndef NNTC_SCHEDULE_PACKED_WEIGHTS_H
#define NNTC_SCHEDULE_PACKED_WEIGHTS_H

#include "graph/graph.h"

typedef struct {
  uint64_t key; /* A hash of all that the packed bytes depend on, apart from the parameters' values. */
  size_t bytes;
  size_t offset;       /* In the arena's pool, behind the arena; 0 if it has no room. */
  uint64_t generation; /* The store's generation at its last use. */
  int uses;            /* The uses in that generation, up to 2. */
} nntc_packed_weight;

typedef NNTC_LIST(nntc_packed_weight) nntc_packed_weights;

/* What one op would pack. */
typedef struct nntc_packing_request {
  uint64_t key; /* 0 for nothing. */
  size_t bytes;
  nntc_packed_weight *weight; /* Set when the program is bound; null if the session has no such weight. */
  const struct nntc_packing_request *reader; /* Set for an op whose output is only packed, by that request. */
} nntc_packing_request;

/* Fills in a request for each op. No op may write to a parameter. */
void nntc_request_packing(nntc_graph *g, const nntc_device *device, nntc_packing_request *requests);

nntc_packed_weight *nntc_find_packed_weight(const nntc_packed_weights *weights, uint64_t key);

/* Adds the requested weights that the list lacks. */
nntc_status nntc_add_packed_weights(nntc_packed_weights *weights, nntc_region *region,
                                    const nntc_packing_request *requests, size_t count);

/* Gives offsets behind the arena to as many as fit in `room`, and forgets their contents. Returns the bytes taken. */
size_t nntc_place_packed_weights(const nntc_packed_weights *weights, size_t arena_bytes, size_t room);

static inline bool nntc_weight_is_packed(const nntc_packed_weight *weight, uint64_t generation) {
  return weight && weight->offset && weight->generation == generation && weight->uses > 1;
}

/* Points the call at its packed weight, if it has one. A weight is packed at its second use, so that a single
 * prediction never pays for the time or touches the memory. Returns whether it was packed now. */
bool nntc_use_packed_weight(nntc_packed_weight *weight, uint64_t generation, unsigned char *pool,
                            const nntc_op_type *type, nntc_call *call);

#endif
