/* Looking at the values of views. nntc/tensor.h says what each does. */
#ifndef NNTC_TENSOR_VIEWS_INSPECT_H
#define NNTC_TENSOR_VIEWS_INSPECT_H

#include "tensor/views/view.h"

nntc_status nntc_compare_views(const nntc_view *a, const nntc_view *b, double *difference);

/* Returns the length of the whole text. */
size_t nntc_print_view(const nntc_view *view, char *text, size_t capacity);

#endif
