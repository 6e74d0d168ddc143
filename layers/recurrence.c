#include "layers/recurrence.h"

#include "graph/ops/lengths.h"

enum { MAX_CHUNKS = 16, MIN_STEPS_TO_CHUNK = 8 };

nntc_sequence nntc_run_cell(nntc_graph *g, const nntc_recurrence *of, nntc_value x, nntc_value state) {
  const nntc_value gates = nntc_linear(g, x, of->weight_ih, of->bias_ih);
  return nntc_padded_rnn(g, gates, of->weight_hh, of->bias_hh, state, of->lengths, &of->settings);
}

/* The first chunks take the remainder, so that no chunk grows when the sequence shrinks. */
static nntc_range steps_of_chunk(int64_t steps, int64_t chunk, int64_t chunks) {
  const int64_t each = steps / chunks, remainder = steps % chunks;
  const int64_t begin = chunk * each + nntc_min(chunk, remainder);
  return (nntc_range){begin, begin + each + (chunk < remainder)};
}

nntc_sequence nntc_run_recurrence(nntc_builder *b, nntc_recurrence of, nntc_value x, nntc_value state) {
  nntc_graph *g = b->graph;
  const int64_t steps = nntc_shape_of(g, x).dims[2];
  const int64_t chunks = nntc_clamp(b->time_chunks, 1, nntc_min(steps, MAX_CHUNKS));
  nntc_value hidden[MAX_CHUNKS] = {0};
  g->has_long_sequence |= steps >= MIN_STEPS_TO_CHUNK;
  for (int64_t iteration = 0; iteration < chunks; iteration++) {
    const int64_t chunk = of.settings.reverse ? chunks - 1 - iteration : iteration;
    const nntc_range times = steps_of_chunk(steps, chunk, chunks);
    of.settings.first_time = times.begin;
    const nntc_sequence part = nntc_run_cell(g, &of, nntc_slice(g, x, 2, times.begin, times.end - times.begin), state);
    hidden[chunk] = part.hidden;
    state = part.last_state;
  }
  return (nntc_sequence){nntc_concat(g, hidden, (size_t)chunks, 2), state};
}
