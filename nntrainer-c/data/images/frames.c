#include "nntrainer-c/data/images/frames.h"

#include <inttypes.h>

#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/folder.h"
#include "nntrainer-c/data/images/resampler.h"

enum { QUARTER_TURN = 90 };

static const int pixel_bytes[] = {[NNTC_GREY] = 1, [NNTC_RGB] = 3, [NNTC_RGBA] = 4, [NNTC_BGRA] = 4};

static int64_t packed_row_bytes(const nntc_frame *frame) { return (int64_t)frame->width * pixel_bytes[frame->format]; }

/* Checks the frame, and maps it onto a sample of the input. */
static nntc_status fit_frame(const nntc_port *input, const nntc_frame *frame, nntc_resampler *resampler) {
  static const int exif_orientations[] = {1, 6, 3, 8}; /* By quarter turns. */
  NNTC_TRY(nntc_resampler_take_shape(resampler, &input->info));
  if (input->dtype != &nntc_dtype_fp32) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "layer '%s' takes %s, but frames give floats", input->info.layer,
                     input->dtype->name);
  }
  if (!frame->pixels || (size_t)frame->format >= NNTC_COUNT(pixel_bytes)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "its pixels are null, or there is no such format");
  }
  if (frame->rotation < 0 || frame->rotation > 3 * QUARTER_TURN || frame->rotation % QUARTER_TURN) {
    return NNTC_FAIL(NNTC_BAD_CALL, "its rotation is %d, but must be 0, 90, 180 or 270", (int)frame->rotation);
  }
  if (frame->row_stride && frame->row_stride < packed_row_bytes(frame)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "its row_stride is %d, but a row has %" PRId64 " bytes", (int)frame->row_stride,
                     packed_row_bytes(frame));
  }
  return nntc_resampler_fit(resampler, frame->width, frame->height, exif_orientations[frame->rotation / QUARTER_TURN]);
}

static nntc_status check_classes(nntc_ports labels, int64_t count, const int32_t *classes) {
  if (labels.count != 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "a frame has one class, but the model takes %zu labels", labels.count);
  }
  NNTC_TRY(nntc_require_one_class(&(nntc_data_source){.label_ports = labels}, "a frame"));
  const int64_t capacity = nntc_class_capacity(labels.items);
  for (int64_t i = 0; i < count; i++) {
    if (classes[i] >= 0 && classes[i] < capacity) continue;
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "frame %" PRId64 ": label %d is out of range: layer '%s' has the classes 0 to %" PRId64, i,
                     (int)classes[i], labels.items->info.layer, capacity - 1);
  }
  return NNTC_OK;
}

nntc_status nntc_check_frames(const nntc_module *module, int64_t count, const nntc_frame *frames,
                              const int32_t *classes) {
  const nntc_ports inputs = module->ports[NNTC_PORT_INPUT];
  if (inputs.count != 1) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "the model has %zu inputs; make an array of each frame with nntc_model_convert_frame",
                     inputs.count);
  }
  for (int64_t i = 0; i < count; i++) {
    NNTC_TRY_IN(fit_frame(inputs.items, &frames[i], &(nntc_resampler){0}), "frame %" PRId64, i);
  }
  return classes ? check_classes(module->ports[NNTC_PORT_LABEL], count, classes) : NNTC_OK;
}

static float level_of(nntc_reals given, nntc_reals kept, size_t channel, float neutral) {
  const nntc_reals chosen = given.count ? given : kept;
  return chosen.count ? (float)chosen.items[channel % chosen.count] : neutral;
}

nntc_status nntc_convert_frame(nntc_splits *splits, size_t input, const nntc_frame *frame, float *sample) {
  const nntc_schema *schema = &splits->store->schema;
  const nntc_data_options options = nntc_splits_options_for(splits, &nntc_data_dir);
  splits->frame_rows.context = splits->store->context;
  nntc_resampler resampler = {.stretches = nntc_stretches_images(&options, schema), .memory = &splits->frame_rows};
  resampler.planes = sample;
  NNTC_TRY(fit_frame(&splits->module->ports[NNTC_PORT_INPUT].items[input], frame, &resampler));
  NNTC_TRY(nntc_resampler_begin(&resampler, 1));
  const int64_t stride = frame->row_stride ? frame->row_stride : packed_row_bytes(frame);
  for (int64_t y = 0; y < frame->height; y++) {
    nntc_resampler_add(&resampler, (nntc_pixel_row){frame->pixels + y * stride, pixel_bytes[frame->format], .y = y,
                                                    .step = 1, .is_bgr = frame->format == NNTC_BGRA});
  }

  /* Weights from elsewhere, or of revision 1, normalize images but not arrays. */
  if (input || (!schema->is_revision_1 && (schema->resize || nntc_schema_normalizes_arrays(schema)))) return NNTC_OK;
  for (size_t channel = 0; channel < (size_t)resampler.channels; channel++) {
    nntc_resampler_normalize(&resampler, (int64_t)channel, level_of(options.mean, schema->mean, channel, 0),
                             level_of(options.deviation, schema->deviation, channel, 1));
  }
  return NNTC_OK;
}
