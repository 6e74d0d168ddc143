/* The quantizers that applications register. */
#include <string.h>

#include "base/text.h"
#include "tensor/quant/quantizer.h"

enum { MAX_SCALES_PER_GROUP = 16 };

static void fit(const nntc_dtype *dtype, float *scales, int32_t *zero_point, const float *values, int64_t count) {
  const nntc_quantizer_descriptor *q = &dtype->quantizer->registered;
  q->fit(q->user_data, scales, values, count);
}

static void quantize(const nntc_dtype *dtype, nntc_run_qparams by, float *codes, const float *values, int64_t count) {
  const nntc_quantizer_descriptor *q = &dtype->quantizer->registered;
  memmove(codes, values, (size_t)count * sizeof *codes);
  q->quantize(q->user_data, by.scales, codes, count);
}

static void dequantize(const nntc_dtype *dtype, nntc_run_qparams by, float *values, int64_t count) {
  const nntc_quantizer_descriptor *q = &dtype->quantizer->registered;
  q->dequantize(q->user_data, by.scales, values, count);
}

static const nntc_quantizer adapter = {.fit = fit, .quantize = quantize, .dequantize = dequantize};

static const nntc_quantizer *with_name(const nntc_context *context, const char *name) {
  return nntc_same_name(name, "affine") ? &nntc_quantizer_affine : nntc_context_find(context, &adapter, name);
}

nntc_status nntc_find_quantizer(const nntc_context *context, const char *name, const nntc_quantizer **quantizer) {
  *quantizer = with_name(context, name);
  return *quantizer ? NNTC_OK : NNTC_FAIL(NNTC_BAD_CALL, "there is no quantizer '%s'; register it first", name);
}

nntc_status nntc_register_quantizer(nntc_context *context, const nntc_quantizer_descriptor *descriptor) {
  const char *name = descriptor->name;
  NNTC_TRY(nntc_check_extension_name(name));
  if (with_name(context, name)) return NNTC_FAIL(NNTC_BAD_CALL, "there is a quantizer '%s' already", name);
  if (!descriptor->fit || !descriptor->quantize || !descriptor->dequantize) {
    return NNTC_FAIL(NNTC_BAD_CALL, "quantizer '%s' lacks a function", name);
  }
  if (descriptor->scales_per_group < 1 || descriptor->scales_per_group > MAX_SCALES_PER_GROUP) {
    return NNTC_FAIL(NNTC_BAD_CALL, "quantizer '%s': a group has 1 to %d scales", name, MAX_SCALES_PER_GROUP);
  }
  nntc_extension *extension = nntc_context_extend(context, &adapter, name, sizeof(nntc_quantizer));
  if (!extension) return NNTC_NO_MEMORY;
  nntc_quantizer quantizer = adapter;
  quantizer.registered = *descriptor;
  quantizer.registered.name = extension->name;
  memcpy(extension->item, &quantizer, sizeof quantizer);
  return NNTC_OK;
}
