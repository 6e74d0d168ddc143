// Filters that are decoded as they are packed, on every kernel table.
#include "test/support/devices.h"
#include "test/support/floats.h"

extern "C" {
#include "tensor/kernels/conv/conv.h"
}

namespace {

FOR_EVERY_TABLE(EncodedFilters);

Floats Convolve(const nntc_kernels &kernels, nntc_conv conv, int64_t results) {
  const nntc_device device = {.kernels = &kernels, .thread_count = 1, .winograd = true};
  const nntc_conv_method *method = nntc_conv_method_on(&device, &conv);
  Floats scratch(method->scratch_bytes(&device, &conv) / sizeof(float), NAN), result(results, NAN);
  conv.result = result.data();
  method->run(&device, &conv, scratch.data());
  return result;
}

// The fp32 path has its own test against a naive loop, and packs the very same numbers.
TEST_P(EncodedFilters, GiveTheBitsOfTheirFloatTwins) {
  const struct {
    int64_t in, out, groups, kernel, outputs = 2;
  } cases[] = {{3, 5, 1, 3},    {70, 67, 1, 3}, {300, 70, 1, 1},   {6, 70, 2, 2},
               {67, 67, 67, 3}, {2, 3, 1, 17},  {70, 67, 1, 3, 8}, {2, 3, 1, 3, 8}};
  Dice dice(1);
  for (const auto [in, out, groups, kernel, outputs] : cases) {
    const int64_t depth = in / groups, taps = kernel * kernel, side = kernel - 1 + outputs;
    std::vector<int8_t> codes(out * depth * taps);
    Floats scales = dice.Uniform(out, 0.5, 2), channels_last(codes.size());
    for (int64_t i = 0; i < out * depth * taps; i++) {
      const int64_t filter = i / taps / depth, channel = i / taps % depth, tap = i % taps;
      codes[i] = static_cast<int8_t>(dice.Between(-128, 127));
      channels_last[(filter * taps + tap) * depth + channel] = scales[filter] * static_cast<float>(codes[i]);
    }
    const nntc_tensor encoded = {.shape = {4, {out, depth, kernel, kernel}},
                                 .dtype = &nntc_dtype_qint8,
                                 .data = codes.data(),
                                 .scales = scales.data()};
    const nntc_window_axis axis = {.in = side, .out = outputs, .kernel = kernel, .stride = 1, .dilation = 1};
    const Floats x = dice.Uniform(side * side * in), dy = dice.Uniform(outputs * outputs * out);

    for (const nntc_conv_direction direction : {NNTC_CONV_FORWARD, NNTC_CONV_INPUT_GRADIENT}) {
      const int64_t results = direction == NNTC_CONV_FORWARD ? outputs * outputs * out : side * side * in;
      nntc_conv plain = {direction, {axis, axis}, 1, groups, in, out, x.data(), dy.data()}, decoding = plain;
      plain.filter = channels_last.data();
      decoding.encoded_filter = &encoded;
      EXPECT_EQ(Convolve(kernels, decoding, results), Convolve(kernels, plain, results))
          << in << " to " << out << " channels, direction " << direction;
    }
  }
}

}  // namespace
