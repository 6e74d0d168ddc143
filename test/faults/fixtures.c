#include "fixtures.h"

#include <stdio.h>
#include <zlib.h>

#define FROZEN "conv.trainable=false norm.trainable=false "
#define DENSE(name, ...) \
  { "dense", name ".safetensors", __VA_ARGS__, .is_typical = true }
#define TABLE(name, ...) \
  { "table", name ".safetensors", __VA_ARGS__ }

/* Release 0.1.0 gave these numbers. They never change. */
const fixture fixtures[] = {
    DENSE("fp32", 0x51cc9923, {-1.934368F, 6.069059F}),
    DENSE("fp16", 0x2d6a7244, {-1.935252F, 6.068164F}),
    DENSE("bf16", 0x40a3e0d2, {-1.929392F, 6.067676F}),
    DENSE("qint16", 0xe8d26b58, {-1.934418F, 6.069253F}),
    DENSE("qint8", 0x922019cd, {-1.941139F, 6.031232F}),
    DENSE("qint4", 0xa99d0b48, {-1.746951F, 5.482183F}),
    DENSE("uint16", 0x81dfb4eb, {-1.934425F, 6.069023F}),
    DENSE("uint8", 0x870691fc, {-1.936595F, 6.073051F}),
    DENSE("uint4", 0x2e9ee00c, {-2.255076F, 6.455242F}),
    DENSE("q8_0", 0x60c3ab52, {-1.941538F, 6.03089F}),
    DENSE("q4_0", 0x254e5c1e, {-2.43104F, 5.988803F}),
    DENSE("bcq1", 0xf0d4c8c2, {-1.772672F, 5.873995F}),
    DENSE("bcq2", 0xe8fca5c0, {-2.185863F, 7.182435F}),
    DENSE("bcq3", 0x830797fe, {-1.826059F, 5.818017F}),
    DENSE("bcq4", 0x7e06a7fe, {-2.036069F, 6.003194F}),
    DENSE("qint8-tensor", 0x91e29c62, {-1.941139F, 6.075765F}),
    DENSE("uint8-axis1", 0xe69f78c7, {-1.916224F, 6.082071F}),
    DENSE("qint4-group8", 0x1af2f7c0, {-1.950995F, 6.116887F}),
    DENSE("uint4-group12", 0xa53db457, {-1.723234F, 6.388356F}),
    DENSE("bcq2-group16", 0x06e2c635, {-1.821948F, 7.219561F}),
    DENSE("q6_k", 0x86510f13, {0.01823664F, -1.362513F}, .changes = "fc.input_shape=1:1:256 fc.weight_dtype=q6_k"),
    TABLE("float", 0xfa5489de, {0.5121782F, 0.4878218F}, "rye", .is_typical = true),
    TABLE("qint8-weights", 0x15d8fb9d, {0.5123066F, 0.4876934F}, "rye"),
    TABLE("integer-qint8", 0xe025f7da, {0.515625F, 0.484375F}, "rye", .is_typical = true),
    TABLE("integer-uint8", 0xe025f7da, {0.5137255F, 0.4862745F}, "rye"),
    TABLE("integer-qint16", 0xe025f7da, {0.5123142F, 0.4876858F}, "rye"),
    TABLE("integer-frozen", 0x62a27999, {0.5132956F, 0.4867043F}, "rye", .changes = FROZEN),
    TABLE("trained-only", 0xaea3bd72, {0.5575301F, 0.4424699F}, "rye", .changes = FROZEN "Model.frozen_dtype=qint8",
          .base = "float.safetensors", .is_typical = true),
    TABLE("adapters", 0x4fa5db68, {0.5449857F, 0.4550143F}, "rye",
          .changes = FROZEN "head.lora_rank=1 head.lora_alpha=2", .base = "float.safetensors"),
    TABLE("checkpoint-sgd", 0x52e3ceaa, {0.5199029F, 0.4800971F}, "rye",
          .changes = FROZEN "Model.frozen_dtype=qint8 Optimizer.type=sgd Optimizer.momentum=0.9",
          .final_loss = 0.6298169, .is_typical = true),
    TABLE("checkpoint-qint8", 0x035f5679, {0.4948219F, 0.505178F}, "épeautre",
          .changes = "Optimizer.moment_dtype=qint8", .final_loss = 0.6856884),
    TABLE("checkpoint-bf16", 0xaa9ac7e8, {0.4948123F, 0.5051877F}, "épeautre", .changes = "Optimizer.moment_dtype=bf16",
          .final_loss = 0.6858222),
    {"table",
     "images.safetensors",
     0xece42004,
     {0.4260231F, 0.5739769F},
     "dog",
     .changes = "train_set.standardize=false"},
    {"table",
     "adam.bin",
     0xfa5489de,
     {0.5121782F, 0.4878218F},
     "rye",
     .changes = "Model.continue_train=true",
     .final_loss = 0.5999263},
    {0},
};

path_text path_in(const fixture *f, const char *name) {
  path_text path;
  snprintf(path.text, sizeof path.text, FORMATS "%s/%s", f->folder, name);
  return path;
}

nntc_model *model_for(const fixture *f) {
  nntc_model *model;
  OK(nntc_model_create(NULL, &model));
  OK(nntc_model_read_ini(model, path_in(f, "model.ini").text));
  OK(change_keys(model, f->changes ? f->changes : ""));
  OK(nntc_model_compile(model, f->final_loss != 0 ? NNTC_TRAINING : NNTC_INFERENCE));
  return model;
}

nntc_status load_in_place_of(const fixture *f, nntc_model *model, nntc_file file) {
  if (!f->base) return nntc_model_load_weights_from(model, &file, 1, 0);
  const path_text base = path_in(f, f->base);
  return nntc_model_load_weights_from(model, (nntc_file[]){nntc_file_at(base.text), file}, 2, 0);
}

uint32_t checksum_of_weights(nntc_model *model) {
  const nntc_weight_info *weight;
  float values[512];
  uLong sum = 0;
  for (size_t i = 0; (weight = nntc_model_weight(model, i)); i++) {
    const size_t count = (size_t)weight->elements;
    CHECK(count <= sizeof values / sizeof *values);
    OK(nntc_model_get_weight(model, weight->name, values, weight->elements));
    sum += crc32_z(0, (const Bytef *)values, count * sizeof *values);
  }
  return (uint32_t)sum;
}
