/* LoRA adapters as Hugging Face's PEFT saves them: the names of their tensors, and adapter_config.json. */
#ifndef NNTC_PARAMS_PEFT_H
#define NNTC_PARAMS_PEFT_H

#include "nntrainer-c/formats/safetensors.h"

#define NNTC_PEFT_PREFIX "base_model.model."

#define NNTC_PEFT_CONFIG "adapter_config.json"

typedef struct {
  bool has_prefix, has_config;
  bool fan_in_fan_out; /* Its base stores matrices as [in, out]. */
} nntc_peft_info;

/* The length of the layer's name if the tensor is part of an adapter, of whatever method; otherwise 0. */
size_t nntc_adapted_layer_length(const char *name);

/* The name without the parts that PEFT adds to a model's own. Returns null when out of memory. */
const char *nntc_strip_peft_name(const char *name, nntc_region *region);

/* Gives each adapter of a PEFT file its lora_scale, from the configuration beside the file if there is one. It fails
 * for any method but plain LoRA. */
nntc_status nntc_read_peft_config(nntc_weight_file *file, bool is_at_path, nntc_peft_info *info);

#endif
