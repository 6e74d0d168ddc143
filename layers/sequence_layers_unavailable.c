/* The layer types of a build without -Dsequence_layers. They have no function, so nntc_find_layer_type refuses them. */
#include "layers/layer.h"

const nntc_layer_type nntc_recurrent_layers[] = {
    {.name = "rnn"},
    {.name = "lstm"},
    {.name = "gru"},
    {.name = "rnncell"},
    {.name = "lstmcell"},
    {.name = "grucell"},
    {.name = "zoneout_lstmcell"},
    {0},
};

const nntc_layer_type nntc_attention_layers[] = {
    {.name = "attention"},
    {.name = "multi_head_attention"},
    {.name = "positional_encoding"},
    {.name = "rotary_embedding"},
    {0},
};

const nntc_layer_type nntc_mol_attention_layers[] = {{.name = "mol_attention"}, {0}};
