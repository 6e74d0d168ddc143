#include "layers/audio.h"

#include <inttypes.h>

#include "graph/ops/mel.h"
#include "layers/lengths.h"

enum { MAX_FFT = 16384 };
enum { HTK, SLANEY };
enum { CONSTANT, REFLECT };

const nntc_bounds nntc_sample_rates = {1, 768000, "from 1 to 768000"};
static const nntc_bounds frame_sizes = {2, MAX_FFT, "from 2 to 16384"};
static const char *const mel_scales[] = {[HTK] = "htk", [SLANEY] = "slaney", NULL};
static const char *const norms[] = {"none", [SLANEY] = "slaney", NULL};
static const char *const pad_modes[] = {[CONSTANT] = "constant", [REFLECT] = "reflect", NULL};

typedef struct {
  int64_t sample_rate, mel_bins, win_length, hop_length, n_fft;
  double f_min, f_max, log_offset;
  int mel_scale, norm, pad_mode;
  bool center;
  const char *lengths;
} mel_config;

static const nntc_key mel_keys[] = {
    {NNTC_KEY_INT(mel_config, sample_rate), .bounds = &nntc_sample_rates, .default_value = "16000",
     NNTC_HELP("Samples per second. Sound files are resampled to it.")},
    {NNTC_KEY_INT(mel_config, mel_bins), .alias = "n_mels", .bounds = &(const nntc_bounds){1, 1024, "from 1 to 1024"},
     .default_value = "40", NNTC_HELP("Number of triangular filters.")},
    {NNTC_KEY_INT(mel_config, win_length), .bounds = &frame_sizes,
     NNTC_HELP("Samples in the periodic Hann window. Default: n_fft if that is given, else 25 ms.")},
    {NNTC_KEY_INT(mel_config, hop_length), .bounds = &nntc_positive,
     NNTC_HELP("Samples from one frame to the next. Default: 10 ms.")},
    {NNTC_KEY_INT(mel_config, n_fft), .bounds = &frame_sizes,
     NNTC_HELP("Samples in a frame, an even number. Default: the least power of two that holds the window.")},
    {NNTC_KEY_REAL(mel_config, f_min), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("Where the first filter starts, in Hz.")},
    {NNTC_KEY_REAL(mel_config, f_max), .bounds = &nntc_positive,
     NNTC_HELP("Where the last filter ends, in Hz. Default: half the sample rate.")},
    {NNTC_KEY_CHOICE(mel_config, mel_scale), NNTC_CHOICES(mel_scales), .default_value = "htk",
     NNTC_HELP("htk is 2595 log10(1 + f / 700), as in torchaudio. slaney is librosa's.")},
    {NNTC_KEY_CHOICE(mel_config, norm), NNTC_CHOICES(norms), .default_value = "none",
     NNTC_HELP("With none each filter peaks at 1, and with slaney its area is 1.")},
    {NNTC_KEY_BOOL(mel_config, center), .default_value = "true",
     NNTC_HELP("Pads each end by n_fft / 2, which gives 1 + samples / hop_length frames.")},
    {NNTC_KEY_CHOICE(mel_config, pad_mode), NNTC_CHOICES(pad_modes), .default_value = "constant",
     NNTC_HELP("constant pads with zeros, as librosa does, and reflect as torchaudio does.")},
    {NNTC_KEY_REAL(mel_config, log_offset), .bounds = &(const nntc_bounds){1e-30, 1e30, "from 1e-30 to 1e30"},
     .default_value = "1e-6", NNTC_HELP("Added to the power before the natural logarithm.")},
    {NNTC_KEY_LENGTHS(mel_config), NNTC_LENGTHS_HELP("Output 1 is then that length in frames.")},
    {0},
};

static nntc_mel_params params_of(const mel_config *c) {
  nntc_mel_params p = {c->sample_rate,
                       c->mel_bins,
                       c->n_fft,
                       c->win_length,
                       c->hop_length ? c->hop_length : nntc_max(c->sample_rate / 100, 1),
                       .f_min = c->f_min,
                       .f_max = c->f_max > 0 ? c->f_max : (double)c->sample_rate / 2,
                       .log_offset = c->log_offset,
                       .reflects = c->pad_mode == REFLECT,
                       .slaney_scale = c->mel_scale == SLANEY,
                       .slaney_norm = c->norm == SLANEY};
  if (!p.win_length) p.win_length = c->n_fft ? c->n_fft : nntc_clamp(c->sample_rate / 40, 2, MAX_FFT);
  if (!p.n_fft) p.n_fft = 2;
  while (!c->n_fft && p.n_fft < p.win_length) p.n_fft *= 2;
  p.padding = c->center ? p.n_fft / 2 : 0;
  return p;
}

static void report_empty_filters(const nntc_builder *b, const nntc_mel_params *p) {
  int64_t empty = 0;
  for (int64_t m = 0; m < p->mel_bins; m++) empty += nntc_length(nntc_mel_filter_at(p, m).bins) <= 0;
  if (!empty) return;
  nntc_warn(b->graph->region->context,
            "[%s] %" PRId64 " of the %" PRId64
            " filters fall between two bins of the FFT; lower mel_bins or raise n_fft",
            b->name, empty, p->mel_bins);
}

static nntc_value count_frames(nntc_graph *g, nntc_value lengths, const nntc_mel_params *p) {
  const double offset = (double)(2 * p->padding - p->n_fft + p->hop_length);
  const nntc_value covered = nntc_unary(g, NNTC_ADD_SCALAR, lengths, offset);
  const nntc_value frames = nntc_binary(g, NNTC_FLOOR_DIV, covered, nntc_scalar(g, (float)p->hop_length));
  return nntc_binary(g, NNTC_MAXIMUM, frames, nntc_scalar(g, 0));
}

static nntc_value mel_lower(nntc_builder *b, const void *config) {
  const nntc_mel_params p = params_of(config);
  nntc_graph *g = b->graph;
  if (!nntc_require_layout(b, 0, "the waveform", NNTC_LAYOUT_SIGNAL)) return 0;
  if (p.n_fft % 2 || p.n_fft < p.win_length) return NNTC_REFUSE(b, "n_fft must be even, and at least win_length");
  if (p.f_min >= p.f_max || 2 * p.f_max > (double)p.sample_rate) {
    return NNTC_REFUSE(b, "f_min must be below f_max, and that at most half the sample_rate of %" PRId64,
                       p.sample_rate);
  }
  if (b->lengths && p.reflects && p.padding) return NNTC_REFUSE(b, "lengths needs pad_mode = constant");
  if (!b->parameters->table->is_complete) report_empty_filters(b, &p);
  const nntc_value lengths = nntc_layer_lengths(b, nntc_input_shape(b, 0).dims[3]);
  if (!lengths) return nntc_mel_spectrogram(g, b->inputs[0], &p);
  nntc_add_output(b, count_frames(g, nntc_cast(g, lengths, &nntc_dtype_fp32), &p));
  return nntc_mel_spectrogram(g, nntc_fill_padding(g, b->inputs[0], lengths, 3, 0), &p);
}

const nntc_layer_type nntc_audio_layers[] = {
    {.name = "mel_spectrogram",
     NNTC_HELP("Turns a [waveform](models.md#sound) of 1:1:samples, from -1 to 1, into log-mel frames of 1:T:mel_bins, "
               "and likewise for several channels. It has no gradient."),
     .config_size = sizeof(mel_config),
     .keys = mel_keys,
     .lower = mel_lower},
    {0},
};

int64_t nntc_layer_sample_rate(const nntc_layer_type *type, const void *config) {
  return type == nntc_audio_layers ? ((const mel_config *)config)->sample_rate : 0;
}
