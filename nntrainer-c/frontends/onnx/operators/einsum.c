/* Einsum, as sums, transpositions and a matrix product for each further operand. */
#include <string.h>

#include "nntrainer-c/frontends/onnx/operators/values.h"

/* Labels are numbered in the order of an implicit output: the axes of an ellipsis, which end at NNTC_MAX_RANK, then the
 * capital letters, then the small ones. A set of labels has a bit for each. */
enum { LETTERS = 26, LABELS = NNTC_MAX_RANK + 2 * LETTERS };
typedef uint64_t label_set;

typedef struct {
  nntc_onnx_value x;
  int count, labels[NNTC_MAX_RANK];
} term;

static label_set bit_of(int label) { return UINT64_C(1) << label; }

static label_set labels_of(const term *t) {
  label_set set = 0;
  for (int i = 0; i < t->count; i++) set |= bit_of(t->labels[i]);
  return set;
}

static void append_label(const nntc_onnx_call *c, term *t, int label) {
  if (t->count == NNTC_MAX_RANK || (labels_of(t) & bit_of(label))) {
    (void)NNTC_GRAPH_FAIL(c->g, "a term that repeats a label or has more than %d axes is not supported", NNTC_MAX_RANK);
    return;
  }
  t->labels[t->count++] = label;
}

static void append_labels(const nntc_onnx_call *c, term *t, label_set set) {
  for (int label = 0; label < LABELS; label++) {
    if (set & bit_of(label)) append_label(c, t, label);
  }
}

static int label_of(char letter) {
  if (letter >= 'A' && letter <= 'Z') return NNTC_MAX_RANK + letter - 'A';
  return letter >= 'a' && letter <= 'z' ? NNTC_MAX_RANK + LETTERS + letter - 'a' : -1;
}

/* Reads labels up to a comma, an arrow or the end, and returns the text from there on. */
static const char *parse_term(const nntc_onnx_call *c, const char *text, label_set ellipsis, term *t) {
  for (;; text++) {
    if (strncmp(text, "...", 3) == 0) {
      append_labels(c, t, ellipsis);
      text += 2;
    } else if (label_of(*text) >= 0) {
      append_label(c, t, label_of(*text));
    } else if (*text != ' ') {
      return text;
    }
  }
}

static const char *parse_operand(const nntc_onnx_call *c, const char *text, term *t) {
  term letters = {0};
  (void)parse_term(c, text, 0, &letters);
  const int hidden = (int)nntc_max(t->x.shape.rank - letters.count, 0);
  text = parse_term(c, text, (bit_of(hidden) - 1) << (NNTC_MAX_RANK - hidden), t);
  if (t->count != t->x.shape.rank)
    (void)NNTC_GRAPH_FAIL(c->g, "the equation does not suit the shape %s", nntc_shape_format(&t->x.shape).text);
  return text;
}

static int axis_of(const term *t, int label) {
  int axis = 0;
  while (axis + 1 < t->count && t->labels[axis] != label) axis++;
  return axis;
}

/* Sums over the labels that `order` lacks, and puts the others in its order. */
static nntc_onnx_value arrange(const nntc_onnx_call *c, const term *t, const term *order) {
  term kept = {0};
  unsigned summed = 0;
  for (int axis = 0; axis < t->count; axis++) {
    if (labels_of(order) & bit_of(t->labels[axis])) {
      append_label(c, &kept, t->labels[axis]);
    } else {
      summed |= NNTC_AXIS(axis);
    }
  }
  nntc_axes axes = {0};
  for (int axis = 0; axis < order->count; axis++) axes.items[axis] = axis_of(&kept, order->labels[axis]);
  return nntc_onnx_permute(c, nntc_onnx_remove_axes(c, nntc_onnx_reduce(c, NNTC_SUM, t->x, summed), summed), axes);
}

/* Gives an operand as matrices, with one axis for each of three groups of its labels. It is broadcast to the sizes. */
static nntc_value as_matrices(const nntc_onnx_call *c, const term *t, const label_set *groups, const int64_t *sizes) {
  term order = {0};
  int ends[3];
  for (int group = 0; group < 3; group++) {
    append_labels(c, &order, groups[group]);
    ends[group] = order.count;
  }
  nntc_shape shape = {.rank = order.count};
  for (int axis = 0; axis < order.count; axis++) shape.dims[axis] = sizes[order.labels[axis]];
  nntc_onnx_value x = nntc_onnx_expand(c, arrange(c, t, &order), shape);
  if (nntc_onnx_failed(c)) return 0;
  x = nntc_onnx_reshape(c, x,
                        NNTC_SHAPE(nntc_shape_product(&shape, 0, ends[0]), nntc_shape_product(&shape, ends[0], ends[1]),
                                   nntc_shape_product(&shape, ends[1], ends[2])));
  return nntc_onnx_emit(c, &x);
}

static term contract(const nntc_onnx_call *c, const term *a, const term *b, label_set needed) {
  int64_t sizes[LABELS] = {0};
  for (int axis = 0; axis < a->count; axis++) sizes[a->labels[axis]] = a->x.shape.dims[axis];
  for (int axis = 0; axis < b->count; axis++)
    sizes[b->labels[axis]] = nntc_max(sizes[b->labels[axis]], b->x.shape.dims[axis]);
  const label_set shared = labels_of(a) & labels_of(b), batch = shared & needed, summed = shared & ~needed;
  const label_set rows = labels_of(a) & ~shared & needed, columns = labels_of(b) & ~shared & needed;
  const nntc_value left = as_matrices(c, a, (label_set[]){batch, rows, summed}, sizes);
  const nntc_value right = as_matrices(c, b, (label_set[]){batch, columns, summed}, sizes);
  term result = {0};
  append_labels(c, &result, batch);
  append_labels(c, &result, rows);
  append_labels(c, &result, columns);
  nntc_shape shape = {.rank = result.count};
  for (int axis = 0; axis < result.count; axis++) shape.dims[axis] = sizes[result.labels[axis]];
  result.x =
      nntc_onnx_reshape(c, nntc_onnx_dynamic(c, a->x.type, nntc_batch_matmul(c->g, left, false, right, true)), shape);
  return result;
}

static nntc_onnx_value trace_einsum(nntc_onnx_call *c) {
  const char *text = nntc_onnx_text(c, "equation", "");
  term terms[NNTC_ONNX_PADDED_OPERANDS] = {0}, output = {0};
  label_set seen = 0, repeated = 0;
  for (size_t i = 0; i < c->input_count && nntc_onnx_require_float(c, c->in[i]); i++) {
    if (i && *text++ != ',') return NNTC_ONNX_REFUSE(c, "the equation needs a term for each input");
    terms[i].x = c->in[i];
    text = parse_operand(c, text, &terms[i]);
    repeated |= seen & labels_of(&terms[i]);
    seen |= labels_of(&terms[i]);
  }
  const label_set ellipsis = seen & (bit_of(NNTC_MAX_RANK) - 1);
  if (strncmp(text, "->", 2) == 0) {
    text = parse_term(c, text + 2, ellipsis, &output);
  } else {
    append_labels(c, &output, ellipsis | (seen & ~repeated));
  }
  if (*text || (labels_of(&output) & ~seen)) return NNTC_ONNX_REFUSE(c, "the equation is not valid");
  for (size_t i = 1; i < c->input_count && !nntc_onnx_failed(c); i++) {
    label_set needed = labels_of(&output);
    for (size_t later = i + 1; later < c->input_count; later++) needed |= labels_of(&terms[later]);
    terms[0] = contract(c, &terms[0], &terms[i], needed);
  }
  return arrange(c, &terms[0], &output);
}

const nntc_onnx_operator nntc_onnx_einsum_operators[] = {
    {"Einsum", trace_einsum, 1, NNTC_ONNX_PADDED_OPERANDS},
    {0},
};
