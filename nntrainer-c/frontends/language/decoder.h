/* A language model of the Llama family as a backbone. Its architecture is a few numbers, and its tensors come from a
 * checkpoint of any format, under the names that transformers gives them. */
#ifndef NNTC_FRONTENDS_LANGUAGE_DECODER_H
#define NNTC_FRONTENDS_LANGUAGE_DECODER_H

#include "graph/ops/rotary.h"
#include "layers/backbone.h"

#define NNTC_DECODER_EMBEDDING "model.embed_tokens.weight"
#define NNTC_DECODER_HEAD "lm_head.weight"

/* The fields are named as in config.json. */
typedef struct {
  int64_t vocab_size, hidden_size, intermediate_size, num_hidden_layers;
  int64_t num_attention_heads, num_key_value_heads, head_dim;
  double rms_norm_eps;
  nntc_rotary_frequencies rope;
  bool qkv_bias, output_bias, mlp_bias;
  bool qk_norm; /* Each head's queries and keys are normalized, as in Qwen3. */
  bool tie_word_embeddings;
  int64_t max_position_embeddings; /* 0 if it is unknown. */
} nntc_decoder_config;

/* A format embeds this struct at the start of its own. */
typedef struct nntc_decoder_checkpoint nntc_decoder_checkpoint;
struct nntc_decoder_checkpoint {
  const char *format;              /* For messages, such as "Hugging Face". */
  const nntc_backbone_file *files; /* Its own first, and then all that hold its weights. */
  size_t file_count;

  /* Gives a tensor's shape, as in PyTorch, and the dtype that it stays in unless a key says otherwise. That is null for
   * fp32. It fails if the tensor is missing or unreadable, and leaves its name out of the message. The shape comes in
   * as that which the settings give. */
  nntc_status (*describe)(const nntc_decoder_checkpoint *self, const char *name, nntc_shape *shape,
                          const nntc_dtype **dtype);
  /* Opens a tensor that has been described. The rows of q_proj and k_proj are in the order of transformers. */
  nntc_status (*open_weight)(const nntc_decoder_checkpoint *self, const char *name, nntc_region *region,
                             nntc_backbone_weight *weight);
  void (*close)(nntc_decoder_checkpoint *self);
};

/* Checks the sizes, and that the checkpoint has each tensor in its shape. It takes over the checkpoint, and closes it
 * after a failure too. The input is `input_ids`, of batch:length, and the output `logits`, unless `outputs` names
 * layers. */
nntc_status nntc_decoder_open(const nntc_context *context, const nntc_decoder_config *config,
                              nntc_decoder_checkpoint *checkpoint, nntc_texts outputs, nntc_backbone **backbone);

#endif
