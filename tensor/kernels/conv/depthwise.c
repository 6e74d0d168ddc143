/* Depthwise convolution, and grouped convolution whose groups are narrow, in all three directions. The target is the
 * side whose channels are the lanes: dx for the input gradient, and else y or dy. The image is read in place, a block
 * of pixels at a time, through an indirection buffer; see depthwise_job.h. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "tensor/kernels/conv/conv.h"
#include "tensor/kernels/encoded_weights.h"
#include "tensor/quant/groups.h"

enum {
  TILE = NNTC_DEPTHWISE_TILE,
  BLOCK_FLOATS = 16384,   /* Of the image that a block covers. The next block is prefetched beside it. */
  MIN_GROUP_PIXELS = 64,  /* A block of groups has at least this many, to make up for fetching their weights. */
  MAX_BLOCK_PIXELS = 512, /* It bounds the indirection buffer. */
  MAX_TAPS = 65536,       /* It keeps indices into that buffer in 32 bits. */
  CACHED_FLOATS = 131072, /* A larger image is worth prefetching. */
  MAX_NARROW_DEPTH = 16,
  MAX_GROUPED_FILTER_FLOATS = 262144,
};

/* Along one axis the targets fall into phases, each of which is a convolution without dilation. */
typedef struct {
  const nntc_window_axis *window;
  bool backward;
  int64_t sources, targets;
  int64_t phases, target_step; /* A phase has every target_step-th target. */
  int64_t source_step, stride; /* Target j reads source origin + (j * stride + m) * source_step through tap m. */
  int64_t most_targets, most_taps, tap_step;
  int64_t block, blocks; /* The most targets in a block, and the blocks of a phase. */
} axis_plan;

/* The part of one phase that a block covers. Its tap m is the filter's first_tap + m * tap_step. */
typedef struct {
  int64_t target, count, origin, first_tap, taps;
} axis_block;

typedef struct {
  const nntc_kernels *kernels;
  const nntc_conv *conv;
  axis_plan y, x;
  nntc_depthwise_job job; /* The part that all blocks share. */
  int64_t taps, vectors, bundle_vectors;
  int64_t source_pixels, target_pixels; /* The most in a block's tables. */
  int64_t sample_blocks, tasks, filters;
  int64_t filter_floats, pixel_floats, stage_floats, slot_floats;
  float *scratch;
} depthwise_plan;

static axis_plan plan_axis(const nntc_window_axis *window, bool backward) {
  const int64_t common = nntc_gcd(window->stride, window->dilation);
  const int64_t stride = window->stride / common, dilation = window->dilation / common;
  assert(stride > 0 && dilation > 0 && window->stride > 0);
  axis_plan axis = {.window = window,
                    .backward = backward,
                    .sources = backward ? window->out : window->in,
                    .targets = backward ? window->in : window->out,
                    .target_step = backward ? window->stride * dilation : dilation,
                    .source_step = backward ? dilation : window->dilation,
                    .stride = backward ? 1 : stride,
                    .most_taps = backward ? nntc_ceil_div(window->kernel, stride) : window->kernel,
                    .tap_step = backward ? -stride : 1};
  axis.phases = nntc_min(axis.target_step, axis.targets);
  axis.most_targets = nntc_ceil_div(axis.targets, axis.target_step);
  return axis;
}

static axis_block block_on_axis(const axis_plan *axis, int64_t index, int64_t phase) {
  const nntc_window_axis *window = axis->window;
  const int64_t targets = nntc_ceil_div(axis->targets - phase, axis->target_step);
  const int64_t first = index * axis->block, count = nntc_clamp(targets - first, 0, axis->block);
  axis_block block = {.target = phase + first * axis->target_step, .count = count};
  if (!axis->backward) {
    block.origin = nntc_window_source(window, block.target, 0);
    block.taps = window->kernel;
    return block;
  }
  for (int64_t tap = 0; tap < window->kernel; tap++) {
    const int64_t reach = block.target + window->before - tap * window->dilation;
    if (reach % window->stride) continue;
    block.origin = reach / window->stride;
    block.first_tap = tap;
    block.taps++;
  }
  return block;
}

/* A stride splits the source into residues, so that neighbouring targets read neighbours. This is how many more
 * sources than targets a residue has. */
static int64_t halo_of(const axis_plan *axis, int64_t taps, int64_t residue) {
  return nntc_max(taps - 1 - residue, 0) / axis->stride;
}

static int64_t residues_of(const axis_plan *axis, int64_t taps) { return nntc_min(axis->stride, taps); }

static void choose_blocks(depthwise_plan *plan) {
  axis_plan *y = &plan->y, *x = &plan->x;
  const int64_t target_floats =
      nntc_max(y->stride * x->stride * plan->job.source_channels, y->phases * x->phases * plan->job.target_channels);
  const int64_t pixels =
      nntc_clamp(BLOCK_FLOATS / target_floats, plan->job.depth > 1 ? MIN_GROUP_PIXELS : 1, MAX_BLOCK_PIXELS);
  x->block = nntc_min(nntc_even_block(x->most_targets, MAX_BLOCK_PIXELS, TILE), x->most_targets);
  int64_t rows = nntc_ceil_div(pixels, x->block);
  /* The rows that two blocks share are staged twice, so a block has several times as many. */
  if (nntc_depthwise_rotates(&plan->job))
    rows = nntc_max(rows, nntc_min(3 * halo_of(y, y->most_taps, 0), MAX_BLOCK_PIXELS / x->block));
  y->block = nntc_even_block(y->most_targets, rows, 1);
  plan->source_pixels = residues_of(y, y->most_taps) * (y->block + halo_of(y, y->most_taps, 0)) *
                            residues_of(x, x->most_taps) * (x->block + halo_of(x, x->most_taps, 0)) +
                        TILE;
  plan->target_pixels = y->block * nntc_round_up(x->block, TILE);
}

/* With few blocks, their rows are cut further until the threads get equal shares. */
static void choose_tasks(depthwise_plan *plan, int thread_count) {
  const nntc_conv *conv = plan->conv;
  axis_plan *y = &plan->y, *x = &plan->x;
  const int64_t pixels = conv->batch * nntc_window_out_pixels(&conv->window);
  plan->tasks = nntc_tasks_for(thread_count, nntc_product_work(pixels, plan->filter_floats,
                                                               conv->packed_filter ? 4 * NNTC_PACKED_WORK_FACTOR : 2));
  const int64_t threads = nntc_min(plan->tasks, thread_count);
  y->blocks = nntc_ceil_div(y->most_targets, y->block);
  if (conv->batch < 4 * threads && conv->batch % threads) {
    y->block = nntc_ceil_div(y->most_targets, nntc_round_up(y->blocks, threads));
    y->blocks = nntc_ceil_div(y->most_targets, y->block);
  }
  x->blocks = nntc_ceil_div(x->most_targets, x->block);
  plan->sample_blocks = y->blocks * x->blocks * y->phases * x->phases;

  /* For the filter's gradient, each task sums into a copy of its own. */
  const bool sums = conv->direction == NNTC_CONV_FILTER_GRADIENT;
  if (sums) plan->tasks = nntc_filter_gradient_tasks(conv, plan->filter_floats, plan->tasks, thread_count);
  plan->filters = sums ? plan->tasks : 1;
  plan->tasks = nntc_min(plan->tasks, conv->batch * plan->sample_blocks);
}

static void choose_bundles(depthwise_plan *plan) {
  const nntc_conv *conv = plan->conv;
  const int64_t lanes = plan->kernels->lanes;
  nntc_depthwise_job *job = &plan->job;
  job->source_channels = plan->y.backward ? conv->out_channels : conv->in_channels;
  job->target_channels = plan->y.backward ? conv->in_channels : conv->out_channels;
  job->depth = job->source_channels / conv->groups;
  job->group_targets = job->target_channels / conv->groups;
  job->bundle_groups = nntc_max(lanes / nntc_max(job->depth, job->group_targets), 1);
  job->tap_step = plan->x.stride * plan->x.tap_step * job->depth * lanes;
  job->vector_step = plan->taps * job->depth * lanes;
  plan->bundle_vectors = nntc_ceil_div(job->group_targets, lanes);
  plan->vectors = nntc_ceil_div(conv->groups, job->bundle_groups) * plan->bundle_vectors;
  plan->filter_floats = nntc_scratch_floats(plan->vectors * job->vector_step);
}

static depthwise_plan plan_depthwise(const nntc_device *device, const nntc_conv *conv) {
  const bool backward = conv->direction == NNTC_CONV_INPUT_GRADIENT;
  depthwise_plan plan = {.kernels = device->kernels,
                         .conv = conv,
                         .y = plan_axis(&conv->window.y, backward),
                         .x = plan_axis(&conv->window.x, backward),
                         .job = {.bias = conv->bias,
                                 .relu = conv->relu,
                                 .prologue = conv->prologue,
                                 .epilogue = conv->epilogue,
                                 .claims_targets = conv->packed_filter},
                         .taps = nntc_window_taps(&conv->window)};
  choose_bundles(&plan);
  choose_blocks(&plan);
  choose_tasks(&plan, device->thread_count);
  const int64_t table_bytes = plan.taps * (int64_t)sizeof(nntc_tap_run) +
                              (plan.source_pixels + plan.target_pixels) * (int64_t)sizeof(float *) +
                              plan.target_pixels / TILE * (int64_t)sizeof(int32_t);
  plan.pixel_floats = nntc_scratch_floats(nntc_max(conv->in_channels, conv->out_channels));
  if (nntc_depthwise_rotates(&plan.job))
    plan.stage_floats = nntc_scratch_floats(NNTC_STAGED_BUNDLES * plan.source_pixels * plan.kernels->lanes);
  plan.slot_floats =
      plan.stage_floats + 2 * plan.pixel_floats + nntc_scratch_floats(table_bytes / (int64_t)sizeof(float));
  return plan;
}

typedef struct {
  float **pixels;
  int64_t count;
  float *absent; /* It stands for the pixels that are not in the image. */
} pixel_list;

/* The tables of one block. */
typedef struct {
  int64_t sample;
  axis_block y, x;
  pixel_list sources, targets;
  float *stage;
  int32_t *tile_starts;
  nntc_tap_run *runs;
  int64_t run_count;
} block_tables;

/* Padding is read as zeros, or as infinities that the prologue's ReLU turns into zeros. Absent targets are zeros for
 * the filter's gradient, and are otherwise written and never read. */
static block_tables tables_in(const depthwise_plan *plan, float *memory) {
  const nntc_normalization *prologue = plan->conv->prologue;
  memset(memory, 0, 2 * (size_t)plan->pixel_floats * sizeof *memory);
  for (int64_t c = 0; prologue && c < prologue->columns; c++) memory[c] = prologue->scale[c] > 0 ? -INFINITY : INFINITY;
  block_tables tables = {.runs = (void *)(memory + 2 * plan->pixel_floats)};
  tables.sources = (pixel_list){(void *)(tables.runs + plan->taps), 0, memory};
  tables.targets = (pixel_list){tables.sources.pixels + plan->source_pixels, 0, memory + plan->pixel_floats};
  tables.tile_starts = (void *)(tables.targets.pixels + plan->target_pixels);
  return tables;
}

static void append_absent(pixel_list *list, int64_t count) {
  float **pixels = list->pixels + list->count, *absent = list->absent;
  for (int64_t i = 0; i < count; i++) pixels[i] = absent;
  list->count += count;
}

static void append_pixels(pixel_list *list, int64_t count, float *first, int64_t step) {
  float **pixels = list->pixels + list->count;
  for (int64_t i = 0; i < count; i++) pixels[i] = first + i * step;
  list->count += count;
}

static float *source_line(const depthwise_plan *plan, int64_t sample, int64_t line) {
  float *image = (float *)(plan->y.backward ? plan->conv->dy : plan->conv->x);
  return image + (sample * plan->y.sources + line) * plan->x.sources * plan->job.source_channels;
}

static float *target_line(const depthwise_plan *plan, int64_t sample, int64_t line) {
  float *image = plan->conv->direction == NNTC_CONV_FILTER_GRADIENT ? (float *)plan->conv->dy : plan->conv->result;
  return image + (sample * plan->y.targets + line) * plan->x.targets * plan->job.target_channels;
}

static int64_t pitch_of(const depthwise_plan *plan, const axis_block *x) {
  return x->count + halo_of(&plan->x, x->taps, 0);
}

/* Appends the taps of one pair of residues, whose pixels come next in the sources. */
static void list_runs(const depthwise_plan *plan, int64_t y_residue, int64_t x_residue, block_tables *tables) {
  const axis_block *y = &tables->y, *x = &tables->x;
  const int64_t pitch = pitch_of(plan, x), taps = halo_of(&plan->x, x->taps, x_residue) + 1;
  const nntc_depthwise_job *job = &plan->job;
  const int64_t longest = nntc_depthwise_rotates(job) || (nntc_conv_is_depthwise(plan->conv) && !job->prologue) ? 5 : 3;
  for (int64_t m = y_residue, line = tables->sources.count; m < y->taps; m += plan->y.stride, line += pitch) {
    const int64_t tap = (y->first_tap + m * plan->y.tap_step) * plan->conv->window.x.kernel + x->first_tap +
                        x_residue * plan->x.tap_step;
    for (int64_t done = 0, count; done < taps; done += count) {
      const int64_t left = taps - done;
      count = left == 4 || left == 6 ? left / 2 : nntc_min(left, longest);
      tables->runs[tables->run_count++] =
          (nntc_tap_run){(int32_t)count, (int32_t)(line + done),
                         tap * plan->job.depth * plan->kernels->lanes + done * plan->job.tap_step};
    }
  }
}

static void list_sources(const depthwise_plan *plan, int64_t y_residue, int64_t x_residue, block_tables *tables) {
  const axis_block *y = &tables->y, *x = &tables->x;
  const int64_t pitch = pitch_of(plan, x), channels = plan->job.source_channels;
  const int64_t left = x->origin + x_residue * plan->x.source_step, step = plan->x.stride * plan->x.source_step;
  const nntc_range inside = nntc_window_inside(&(nntc_window_axis){.in = plan->x.sources}, left, step,
                                               x->count + halo_of(&plan->x, x->taps, x_residue));
  for (int64_t row = 0, rows = y->count + halo_of(&plan->y, y->taps, y_residue); row < rows; row++) {
    const int64_t line = y->origin + (row * plan->y.stride + y_residue) * plan->y.source_step;
    if (line < 0 || line >= plan->y.sources || !nntc_length(inside)) {
      append_absent(&tables->sources, pitch);
      continue;
    }
    append_absent(&tables->sources, inside.begin);
    append_pixels(&tables->sources, nntc_length(inside),
                  source_line(plan, tables->sample, line) + (left + inside.begin * step) * channels, step * channels);
    append_absent(&tables->sources, pitch - inside.end);
  }
}

/* A row's last tile runs on into the next row if it reaches that, and else the next row starts a new tile. */
static void list_targets(const depthwise_plan *plan, block_tables *tables) {
  const axis_block *y = &tables->y, *x = &tables->x;
  const int64_t pitch = pitch_of(plan, x), channels = plan->job.target_channels;
  int64_t tiles = 0, covered = 0; /* The tiles so far cover this many entries of the sources. */
  for (int64_t row = 0, start = 0; row < y->count; row++, start += pitch) {
    float *line = target_line(plan, tables->sample, y->target + row * plan->y.target_step);
    append_absent(&tables->targets, tiles * TILE - tables->targets.count - nntc_max(covered - start, 0));
    append_pixels(&tables->targets, x->count, line + x->target * channels, plan->x.target_step * channels);
    for (covered = nntc_max(covered, start); covered < start + x->count; covered += TILE) {
      tables->tile_starts[tiles++] = (int32_t)covered;
    }
  }
  append_absent(&tables->targets, tiles * TILE - tables->targets.count);
}

static void fill_tables(const depthwise_plan *plan, block_tables *tables) {
  tables->sources.count = tables->targets.count = tables->run_count = 0;
  for (int64_t i = 0; i < residues_of(&plan->y, tables->y.taps); i++) {
    for (int64_t j = 0; j < residues_of(&plan->x, tables->x.taps); j++) {
      list_runs(plan, i, j, tables);
      list_sources(plan, i, j, tables);
    }
  }
  append_absent(&tables->sources, TILE); /* The last tile reads past the end. */
  list_targets(plan, tables);
}

/* One of `parts` pieces of the lines from `first` to `end`, spread over that many steps. */
static nntc_prefetch_stream stream_of(const float *first, const float *end, int64_t part, int64_t parts,
                                      int64_t steps) {
  const int64_t floats = (end - first) / parts;
  return (nntc_prefetch_stream){first + part * floats, nntc_ceil_div(floats, steps)};
}

/* The phases of a block share out the lines that the next block adds. */
static void choose_prefetch(const depthwise_plan *plan, const block_tables *tables, int64_t index, int64_t phase,
                            nntc_depthwise_job *job) {
  const nntc_conv *conv = plan->conv;
  const axis_plan *y = &plan->y;
  if (plan->x.blocks > 1 || conv->batch * nntc_window_in_pixels(&conv->window) * conv->in_channels <= CACHED_FLOATS) {
    return;
  }
  const int64_t phases = y->phases * plan->x.phases, steps = job->tiles * plan->vectors, sample = tables->sample;
  const int64_t samples_left = conv->batch - sample;
  const int64_t lines = y->block * y->stride * y->source_step, halo = (y->most_taps - 1) * y->source_step / 2;
  const int64_t source = nntc_min((index + 1) * lines + halo, y->sources);
  const int64_t source_end = nntc_min(source + lines, samples_left * y->sources);
  job->ahead[0] =
      stream_of(source_line(plan, sample, source), source_line(plan, sample, source_end), phase, phases, steps);
  if (job->claims_targets) return;
  const int64_t target = nntc_min((index + 1) * y->block * y->target_step, y->targets);
  const int64_t target_end = nntc_min(target + y->block * y->target_step, samples_left * y->targets);
  job->ahead[1] =
      stream_of(target_line(plan, sample, target), target_line(plan, sample, target_end), phase, phases, steps);
}

/* The phases of a block follow each other, since they share cache lines or pages. */
static void run_block(const depthwise_plan *plan, int64_t block, float *filter, block_tables *tables) {
  const int64_t phases = plan->y.phases * plan->x.phases, phase = block % phases;
  const int64_t place = block % plan->sample_blocks / phases;
  tables->sample = block / plan->sample_blocks;
  tables->y = block_on_axis(&plan->y, place / plan->x.blocks, phase / plan->x.phases);
  tables->x = block_on_axis(&plan->x, place % plan->x.blocks, phase % plan->x.phases);
  if (!tables->y.count || !tables->x.count) return;
  fill_tables(plan, tables);

  nntc_depthwise_job job = plan->job;
  job.sources = (const float *const *)tables->sources.pixels;
  job.source_count = tables->sources.count;
  job.stage = tables->stage;
  job.targets = tables->targets.pixels;
  job.tile_starts = tables->tile_starts;
  job.tiles = tables->targets.count / TILE;
  job.runs = tables->runs;
  job.run_count = tables->run_count;
  job.weights = filter;
  choose_prefetch(plan, tables, place, phase, &job);
  const bool for_filter = plan->conv->direction == NNTC_CONV_FILTER_GRADIENT;
  (for_filter ? plan->kernels->depthwise_filter_gradient : plan->kernels->depthwise)(&job);
}

static void run_task(const void *context, int64_t task, int slot) {
  const depthwise_plan *plan = context;
  float *filter = plan->conv->packed_filter ? (float *)plan->conv->packed_filter : plan->scratch;
  float *stage = plan->scratch + plan->filters * plan->filter_floats + slot * plan->slot_floats;
  block_tables tables = tables_in(plan, stage + plan->stage_floats);
  tables.stage = stage;
  if (plan->conv->direction == NNTC_CONV_FILTER_GRADIENT) {
    filter += task * plan->filter_floats;
    memset(filter, 0, (size_t)plan->filter_floats * sizeof *filter);
  }
  const nntc_range blocks = nntc_share(plan->conv->batch * plan->sample_blocks, 1, task, plan->tasks);
  for (int64_t block = blocks.begin; block < blocks.end; block++) run_block(plan, block, filter, &tables);
}

/* The target channels that one vector holds. */
static nntc_range channels_of_vector(const depthwise_plan *plan, int64_t vector) {
  const int64_t lanes = plan->kernels->lanes, bundle = plan->job.bundle_groups * plan->job.group_targets;
  const int64_t start = vector / plan->bundle_vectors * bundle, first = start + vector % plan->bundle_vectors * lanes;
  return (nntc_range){first, nntc_min(first + lanes, nntc_min(start + bundle, plan->job.target_channels))};
}

/* Reorders the weights for bundles that rotate, or puts them back. */
static void rotate_weights(const depthwise_plan *plan, float *packed, bool undoes) {
  enum { MAX_LANES = NNTC_FLOATS_PER_LINE };
  const int64_t lanes = plan->kernels->lanes, width = plan->job.depth, bundle = plan->job.bundle_groups * width;
  if (!nntc_depthwise_rotates(&plan->job)) return;
  const int64_t floats = width * lanes;
  uint8_t sources[MAX_LANES / 2 * MAX_LANES];
  for (int64_t at = 0; at < floats; at++) {
    const int64_t lane = at % lanes, own = lane % width;
    const int64_t plain = lane < bundle ? own * lanes + lane - own + (own + at / lanes) % width : at;
    sources[undoes ? plain : at] = (uint8_t)(undoes ? at : plain);
  }
  for (int64_t channel = 0; channel < plan->job.source_channels; channel += bundle) {
    for (int64_t tap = 0; tap < plan->taps; tap++, packed += floats) {
      float before[NNTC_COUNT(sources)];
      memcpy(before, packed, (size_t)floats * sizeof *packed);
      for (int64_t at = 0; at < floats; at++) packed[at] = before[sources[at]];
    }
  }
}

/* For the input gradient of groups, each output channel's weights go to the lanes of its group's inputs. */
static void pack_backward_filter(const depthwise_plan *plan, float *packed, float *decoded) {
  const nntc_conv *conv = plan->conv;
  const nntc_depthwise_job *job = &plan->job;
  const int64_t lanes = plan->kernels->lanes, taps = plan->taps, width = job->group_targets;
  const int64_t in_step = conv->encoded_filter ? taps : 1, tap_step = conv->encoded_filter ? 1 : width;
  memset(packed, 0, (size_t)plan->filter_floats * sizeof *packed);
  for (int64_t out = 0; out < conv->out_channels; out++) {
    if (conv->encoded_filter) nntc_tensor_decode(conv->encoded_filter, out * taps * width, taps * width, decoded);
    const float *weights = conv->encoded_filter ? decoded : conv->filter + out * taps * width;
    const int64_t group = out / job->depth;
    float *to = packed + group / job->bundle_groups * plan->bundle_vectors * job->vector_step +
                out % job->depth * lanes + group % job->bundle_groups * width;
    for (int64_t first = 0; first < width; first += lanes, to += job->vector_step) {
      for (int64_t tap = 0, count = nntc_min(width - first, lanes); tap < taps; tap++) {
        for (int64_t i = 0; i < count; i++) {
          to[tap * job->depth * lanes + i] = weights[(first + i) * in_step + tap * tap_step];
        }
      }
    }
  }
}

static void pack_forward_filter(const depthwise_plan *plan, float *packed, float *scratch) {
  const nntc_conv *conv = plan->conv;
  const int64_t rows = plan->taps * plan->job.depth;
  for (int64_t vector = 0; vector < plan->vectors; vector++, packed += plan->job.vector_step) {
    const nntc_range channels = channels_of_vector(plan, vector);
    const nntc_panels panel = {packed, rows, nntc_length(channels), plan->kernels->lanes};
    if (conv->encoded_filter) {
      const nntc_filter_part part = {conv->encoded_filter, channels.begin, 0, plan->job.depth, true};
      nntc_pack_encoded_filter(plan->kernels, &panel, part, scratch);
    } else {
      plan->kernels->pack(&panel, 0, rows, (nntc_matrix){conv->filter + channels.begin * rows, 1, rows});
    }
  }
}

/* Each vector of target channels gets a panel, with a row for each tap and source channel of a group. */
static void pack_filter(const depthwise_plan *plan, float *packed, float *scratch) {
  const bool swaps_sides = plan->y.backward && !nntc_conv_is_depthwise(plan->conv);
  (swaps_sides ? pack_backward_filter : pack_forward_filter)(plan, packed, scratch);
  rotate_weights(plan, packed, false);
}

static void unpack_filter_gradient(const depthwise_plan *plan) {
  const int64_t rows = plan->taps * plan->job.depth;
  float *sums = plan->scratch;
  for (int64_t task = 1; task < plan->tasks; task++) {
    plan->kernels->add(sums, sums, sums + task * plan->filter_floats, plan->filter_floats, false);
  }
  rotate_weights(plan, sums, true);
  for (int64_t vector = 0; vector < plan->vectors; vector++, sums += plan->job.vector_step) {
    const nntc_range channels = channels_of_vector(plan, vector);
    plan->kernels->transpose(plan->conv->result + channels.begin * rows, rows, sums, plan->kernels->lanes, rows,
                             nntc_length(channels));
  }
}

/* Wider groups are faster as matrix products. Those for the filter's gradient unfold patches, so they start wider. */
static bool suits(const nntc_device *device, const nntc_conv *conv) {
  if (conv->groups == 1 || nntc_window_taps(&conv->window) > MAX_TAPS) return false;
  if (nntc_conv_is_depthwise(conv)) return true;
  if (nntc_conv_thin.suits(device, conv)) return false;
  const depthwise_plan plan = plan_depthwise(device, conv);
  const int64_t vectors = conv->direction == NNTC_CONV_FILTER_GRADIENT ? 4 : 1;
  return plan.filter_floats <= MAX_GROUPED_FILTER_FLOATS &&
         (plan.job.depth <= MAX_NARROW_DEPTH || plan.bundle_vectors <= vectors);
}

/* Without a stage, each row of taps normalizes a pixel again, which only a small filter has the time for. */
static bool takes_prologue(const nntc_device *device, const nntc_conv *conv) {
  enum { MAX_SIDE = 5 };
  if (nntc_conv_is_depthwise(conv)) return nntc_max(conv->window.y.kernel, conv->window.x.kernel) <= MAX_SIDE;
  return plan_depthwise(device, conv).stage_floats > 0;
}

/* The filter is decoded in the slots' memory, before they need it. */
static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const depthwise_plan plan = plan_depthwise(device, conv);
  int64_t floats = device->thread_count * plan.slot_floats;
  if (conv->encoded_filter) {
    floats = nntc_max(floats, nntc_encoded_filter_scratch_floats(device->kernels, conv->encoded_filter));
    floats = nntc_max(floats, plan.taps * plan.job.group_targets);
  }
  return (size_t)(plan.filters * plan.filter_floats + floats) * sizeof(float);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  depthwise_plan plan = plan_depthwise(device, conv);
  plan.scratch = scratch;
  const bool for_filter = conv->direction == NNTC_CONV_FILTER_GRADIENT;
  if (!for_filter && !conv->packed_filter) pack_filter(&plan, plan.scratch, plan.scratch + plan.filter_floats);
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
  if (for_filter) unpack_filter_gradient(&plan);
}

static int64_t packed_floats(const nntc_device *device, const nntc_conv *conv) {
  return plan_depthwise(device, conv).filter_floats;
}

static void pack(const nntc_device *device, const nntc_conv *conv, float *packed, void *scratch) {
  const depthwise_plan plan = plan_depthwise(device, conv);
  pack_filter(&plan, packed, scratch);
}

const nntc_conv_method nntc_conv_depthwise = {"depthwise",
                                              suits,
                                              scratch_bytes,
                                              run,
                                              packed_floats,
                                              pack,
                                              .applies_epilogue = true,
                                              .takes_prologue = takes_prologue};
