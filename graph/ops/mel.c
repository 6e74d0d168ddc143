/* A few frames are transformed at once, side by side in memory, so that the innermost loops run across them and
 * vectorize. No frame's result depends on its neighbours. */
#include "graph/ops/mel.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tensor/kernels/gemm.h"

enum { LANES = 8 };

/* Slaney's scale is linear up to 1000 Hz, which is 15 mels, and then grows by a factor of 6.4 every 27 mels. */
static double to_mels(const nntc_mel_params *p, double hertz) {
  if (!p->slaney_scale) return 2595 * log10(1 + hertz / 700);
  return hertz < 1000 ? hertz * 15 / 1000 : 15 + 27 * log(hertz / 1000) / log(6.4);
}

static double to_hertz(const nntc_mel_params *p, double mels) {
  if (!p->slaney_scale) return 700 * (pow(10, mels / 2595) - 1);
  return mels < 15 ? mels * 1000 / 15 : 1000 * pow(6.4, (mels - 15) / 27);
}

nntc_mel_filter nntc_mel_filter_at(const nntc_mel_params *params, int64_t index) {
  const double first = to_mels(params, params->f_min);
  const double spacing = (to_mels(params, params->f_max) - first) / (double)(params->mel_bins + 1);
  const double hertz_per_bin = (double)params->sample_rate / (double)params->n_fft;
  double corners[3];
  for (int i = 0; i < 3; i++) corners[i] = to_hertz(params, first + spacing * (double)(index + i)) / hertz_per_bin;
  const double peak = params->slaney_norm ? 2 / ((corners[2] - corners[0]) * hertz_per_bin) : 1;
  const nntc_range bins = {(int64_t)fmax(corners[0], 0) + 1, nntc_min((int64_t)ceil(corners[2]), params->n_fft / 2)};
  return (nntc_mel_filter){bins, corners[0], corners[2], peak / (corners[1] - corners[0]),
                           peak / (corners[2] - corners[1])};
}

float nntc_mel_window(const nntc_mel_params *params, int64_t i) {
  const int64_t at = i - (params->n_fft - params->win_length) / 2;
  if (at < 0 || at >= params->win_length) return 0;
  return (float)(0.5 - 0.5 * cos(2 * M_PI * (double)at / (double)params->win_length));
}

/* Complex numbers, each of which has LANES floats in either array. */
typedef struct {
  float *real, *imaginary;
} complex_rows;

typedef struct {
  const nntc_call *call;
  const nntc_mel_params *params;
  int64_t points;        /* The size of the complex transform, which takes a frame's samples in pairs. */
  int64_t frames, tasks; /* These count the whole batch. */
  nntc_mel_filter *filters;
  float *window, *cosines, *sines; /* The last two are the parts of exp(-2 pi i k / n_fft). */
  float *buffers;                  /* Two sets of complex rows for each thread. */
} mel_job;

static size_t filter_bytes(const nntc_mel_params *p) {
  return nntc_align((size_t)p->mel_bins * sizeof(nntc_mel_filter), NNTC_VECTOR_ALIGNMENT);
}

/* The extra line keeps the arrays from competing for the same sets of the cache. */
static int64_t array_floats(const nntc_mel_params *p) {
  return nntc_scratch_floats(p->n_fft / 2 * LANES) + NNTC_FLOATS_PER_LINE;
}

static size_t mel_scratch_bytes(const nntc_call *call) {
  const nntc_mel_params *p = call->params;
  const int64_t floats = 3 * nntc_scratch_floats(p->n_fft) + 4 * array_floats(p) * call->device->thread_count;
  return filter_bytes(p) + (size_t)floats * sizeof(float);
}

static float padded_sample(const nntc_mel_params *p, const float *waveform, int64_t length, int64_t at) {
  if (at >= 0 && at < length) return waveform[at];
  if (!p->reflects) return 0;
  return waveform[at < 0 ? -at : 2 * (length - 1) - at];
}

/* Even samples become real parts, and odd ones imaginary parts. */
static void load_frame(const mel_job *job, int64_t frame, float *restrict real, float *restrict imaginary) {
  const nntc_mel_params *p = job->params;
  const int64_t length = job->call->in[0]->shape.dims[3], per_waveform = job->call->out[0]->shape.dims[2];
  const float *waveform = nntc_floats(job->call->in[0]) + frame / per_waveform * length, *window = job->window;
  const int64_t start = frame % per_waveform * p->hop_length - p->padding, points = job->points;
  if (start >= 0 && start + p->n_fft <= length) {
    for (int64_t i = 0; i < points; i++) {
      real[i * LANES] = waveform[start + 2 * i] * window[2 * i];
      imaginary[i * LANES] = waveform[start + 2 * i + 1] * window[2 * i + 1];
    }
    return;
  }
  for (int64_t i = 0; i < p->n_fft; i++) {
    (i % 2 ? imaginary : real)[i / 2 * LANES] = padded_sample(p, waveform, length, start + i) * window[i];
  }
}

static complex_rows rows_from(complex_rows rows, int64_t offset) {
  return (complex_rows){rows.real + offset, rows.imaginary + offset};
}

/* Gives a + b, and `count` floats later (a - b) times the twiddle factor. b lies `gap` floats behind a. */
static void butterflies(float *restrict y_real, float *restrict y_imaginary, const float *restrict x_real,
                        const float *restrict x_imaginary, int64_t count, int64_t gap, float cosine, float sine) {
  for (int64_t i = 0; i < count; i++) {
    y_real[i] = x_real[i] + x_real[gap + i];
    y_imaginary[i] = x_imaginary[i] + x_imaginary[gap + i];
  }
  for (int64_t i = 0; i < count; i++) {
    const float real = x_real[i] - x_real[gap + i], imaginary = x_imaginary[i] - x_imaginary[gap + i];
    y_real[count + i] = real * cosine - imaginary * sine;
    y_imaginary[count + i] = real * sine + imaginary * cosine;
  }
}

static void add_rotated(float *restrict y_real, float *restrict y_imaginary, const float *restrict x_real,
                        const float *restrict x_imaginary, int64_t count, float cosine, float sine) {
  for (int64_t i = 0; i < count; i++) {
    y_real[i] += x_real[i] * cosine - x_imaginary[i] * sine;
    y_imaginary[i] += x_real[i] * sine + x_imaginary[i] * cosine;
  }
}

/* One pass of Stockham's FFT: `stride` interleaved transforms become `radix` times as many shorter ones. */
static void fft_pass(const mel_job *job, complex_rows y, complex_rows x, int64_t stride, int64_t radix) {
  const int64_t groups = job->points / stride / radix, count = stride * LANES;
  if (radix == 2) {
    for (int64_t group = 0; group < groups; group++) {
      const complex_rows to = rows_from(y, 2 * group * count), from = rows_from(x, group * count);
      butterflies(to.real, to.imaginary, from.real, from.imaginary, count, groups * count,
                  job->cosines[2 * group * stride], job->sines[2 * group * stride]);
    }
    return;
  }
  memset(y.real, 0, (size_t)job->points * LANES * sizeof(float));
  memset(y.imaginary, 0, (size_t)job->points * LANES * sizeof(float));
  for (int64_t out = 0; out < groups * radix; out++) {
    for (int64_t in = out / radix; in < groups * radix; in += groups) {
      const complex_rows to = rows_from(y, out * count), from = rows_from(x, in * count);
      const int64_t angle = 2 * (in * (out % radix) * stride % job->points);
      add_rotated(to.real, to.imaginary, from.real, from.imaginary, count, job->cosines[angle], job->sines[angle]);
    }
  }
}

/* Separates the transforms of the even and the odd samples, and joins them into that of the frame. No filter has a
 * weight for bin 0 or for the Nyquist frequency. */
static void power_spectrum(const mel_job *job, float *restrict power, const float *restrict real,
                           const float *restrict imaginary) {
  for (int64_t bin = 1; bin < job->points; bin++) {
    const float cosine = job->cosines[bin], sine = job->sines[bin];
    const int64_t a = bin * LANES, b = (job->points - bin) * LANES;
    for (int lane = 0; lane < LANES; lane++) {
      const float odd_real = imaginary[a + lane] + imaginary[b + lane], odd_imaginary = real[b + lane] - real[a + lane];
      const float x = real[a + lane] + real[b + lane] + (odd_real * cosine - odd_imaginary * sine);
      const float y = imaginary[a + lane] - imaginary[b + lane] + (odd_real * sine + odd_imaginary * cosine);
      power[a + lane] = 0.25f * (x * x + y * y);
    }
  }
}

static void apply_filters(const mel_job *job, const float *power, nntc_range frames) {
  const int64_t width = job->params->mel_bins;
  float *y = nntc_floats(job->call->out[0]) + frames.begin * width;
  for (int64_t m = 0; m < width; m++) {
    const nntc_mel_filter *filter = &job->filters[m];
    float sums[LANES] = {0};
    for (int64_t bin = filter->bins.begin; bin < filter->bins.end; bin++) {
      const float weight = nntc_mel_weight(filter, bin);
      for (int lane = 0; lane < LANES; lane++) sums[lane] += weight * power[bin * LANES + lane];
    }
    for (int64_t lane = 0; lane < nntc_length(frames); lane++) {
      y[lane * width + m] = logf(sums[lane] + (float)job->params->log_offset);
    }
  }
}

static void transform_frames(const mel_job *job, nntc_range frames, float *buffers) {
  const int64_t floats = array_floats(job->params);
  complex_rows x = {buffers, buffers + floats}, y = rows_from(x, 2 * floats);
  if (nntc_length(frames) < LANES) memset(buffers, 0, 2 * (size_t)floats * sizeof(float));
  for (int64_t lane = 0; lane < nntc_length(frames); lane++) {
    load_frame(job, frames.begin + lane, x.real + lane, x.imaginary + lane);
  }
  for (int64_t stride = 1, radix = 2; stride < job->points; stride *= radix) {
    while (job->points / stride % radix) radix++;
    fft_pass(job, y, x, stride, radix);
    const complex_rows spare = x;
    x = y;
    y = spare;
  }
  power_spectrum(job, y.real, x.real, x.imaginary);
  apply_filters(job, y.real, frames);
}

static void mel_task(const void *context, int64_t task, int slot) {
  const mel_job *job = context;
  const nntc_range frames = nntc_share(job->frames, LANES, task, job->tasks);
  for (int64_t first = frames.begin; first < frames.end; first += LANES) {
    transform_frames(job, (nntc_range){first, nntc_min(first + LANES, frames.end)},
                     job->buffers + 4 * array_floats(job->params) * slot);
  }
}

static void mel_run(const nntc_call *call) {
  const nntc_mel_params *p = call->params;
  const int64_t table_floats = nntc_scratch_floats(p->n_fft);
  mel_job job = {call, p, p->n_fft / 2, nntc_tensor_elements(call->out[0]) / p->mel_bins, .filters = call->scratch};
  job.window = (float *)call->scratch + filter_bytes(p) / sizeof(float);
  job.cosines = job.window + table_floats;
  job.sines = job.cosines + table_floats;
  job.buffers = job.sines + table_floats;
  for (int64_t m = 0; m < p->mel_bins; m++) job.filters[m] = nntc_mel_filter_at(p, m);
  for (int64_t i = 0; i < p->n_fft; i++) {
    const double angle = -2 * M_PI * (double)i / (double)p->n_fft;
    job.window[i] = nntc_mel_window(p, i);
    job.cosines[i] = (float)cos(angle);
    job.sines[i] = (float)sin(angle);
  }
  job.tasks = nntc_min(nntc_tasks_for(call->device->thread_count, job.frames * p->n_fft * 16),
                       nntc_ceil_div(job.frames, LANES));
  nntc_threads_run(call->device->threads, job.tasks, mel_task, &job);
}

static nntc_status mel_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_mel_params *p = call->params;
  const int64_t length = out[0].shape.dims[3];
  const int64_t shortest = p->reflects && p->padding ? p->padding + 1 : p->n_fft - 2 * p->padding;
  if (length < shortest) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the waveform has %" PRId64 " samples, but a frame needs %" PRId64, length,
                     shortest);
  }
  out[0].shape.dims[2] = 1 + (length + 2 * p->padding - p->n_fft) / p->hop_length;
  out[0].shape.dims[3] = p->mel_bins;
  return NNTC_OK;
}

static const nntc_op_type mel_spectrogram = {
    .name = "mel_spectrogram",
    .params_size = sizeof(nntc_mel_params),
    .infer = mel_infer,
    .scratch_bytes = mel_scratch_bytes,
    .run = mel_run,
    .integer = {.stays_float = true},
    .batch = {nntc_batch_first_axis},
};

nntc_value nntc_mel_spectrogram(nntc_graph *g, nntc_value x, const nntc_mel_params *params) {
  return NNTC_EMIT(g, &mel_spectrogram, .in = {x}, .params = params);
}
