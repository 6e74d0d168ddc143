/* Fusions: groups of nodes that spell out one of our ops. A group is found by its structure when the file is opened.
 * Its constants and shapes are only known while tracing, so all its nodes but the last are traced as usual, and their
 * ops are dropped if the fusion then applies. */
#ifndef NNTC_ONNX_PATTERNS_H
#define NNTC_ONNX_PATTERNS_H

#include "nntrainer-c/frontends/onnx/tracer.h"

/* A pattern is one of these:
 *   x            Any value that varies with the inputs. The letter captures it, and means the same value each time.
 *   K            Any value that does not, such as a constant or a weight. A letter has one capture in both its cases.
 *   *m           Any value.
 *   _            Any value, which is not captured.
 *   Add(p,q)     A node whose first inputs match. Add and Mul match in either order.
 *   n:Add(p,q)   The same, and the letter captures the node's first input, by which the node can be found.
 *   Cast?(p)     Such a node if there is one, or else what its first input would match.
 *   [p|q]        The first of these that matches. */
typedef struct nntc_onnx_fusion {
  const char *name, *pattern;
  /* Returns the output of the group, or an absent value if the fusion does not apply. */
  nntc_onnx_value (*trace)(nntc_onnx_call *c);
  const char *weights; /* The letters that capture a scale or a bias. It may be null. */
} nntc_onnx_fusion;

/* Each table ends with a zeroed row. Where two patterns fit one node, the first wins. */
extern const nntc_onnx_fusion nntc_onnx_attention_fusions[], nntc_onnx_normalization_fusions[],
    nntc_onnx_activation_fusions[], nntc_onnx_dropout_fusions[], nntc_onnx_product_fusions[];

/* Returns the value that a letter has captured, which is absent if it has captured none. */
const nntc_onnx_value *nntc_onnx_captured(const nntc_onnx_call *c, char letter);

/* Returns the output of a captured node, which is absent for none and for the last of the group. */
const nntc_onnx_value *nntc_onnx_captured_output(const nntc_onnx_call *c, char letter);

/* Returns a call through which to read the inputs and attributes of a captured node. Its node is null for none. */
nntc_onnx_call nntc_onnx_captured_call(const nntc_onnx_call *c, char letter);

/* Returns whether the capture is one number that adds no axis to x, and gives that. */
bool nntc_onnx_captured_number(const nntc_onnx_call *c, char letter, const nntc_onnx_value *x, double *number);

/* Returns whether it is that number too, to the digits that people write such constants with. */
bool nntc_onnx_captured_is(const nntc_onnx_call *c, char letter, const nntc_onnx_value *x, double expected);

#endif
