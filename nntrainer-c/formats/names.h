/* File names and metadata keys that both the formats and their users need. */
#ifndef NNTC_FORMATS_NAMES_H
#define NNTC_FORMATS_NAMES_H

/* The tensors in a folder that PEFT has saved. */
#define NNTC_PEFT_WEIGHTS "adapter_model.safetensors"

/* Only a file of trained weights without their base has such keys. See params/base_checksum.h. */
#define NNTC_BASE_KEY_PREFIX "nntc.base."

#endif
