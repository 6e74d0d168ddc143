/* Copies samples into a model's ports, converting them to the port's dtype and validating them. Messages count the
 * samples from `first_sample`, and `rows` is where the first of them goes. */
#ifndef NNTC_DATA_PORTS_H
#define NNTC_DATA_PORTS_H

#include "graph/module.h"
#include "nntrainer-c/formats/elements.h"
#include "tensor/views/view.h"

/* Compares two shapes, ignoring axes of size 1. */
bool nntc_shapes_are_alike(const nntc_shape *a, const nntc_shape *b);

/* Whether a sample of that shape can fill a label port, as class indices or as rows like the output's. */
bool nntc_port_accepts_label(const nntc_port *port, const nntc_shape *sample);

/* Returns the other shape that a label port accepts: with the classes as the last axis, or without them. */
nntc_shape nntc_other_label_shape(const nntc_port *port);

/* Fills a port from a view whose axis 0 counts samples that the port accepts. */
nntc_status nntc_fill_port(const nntc_port *port, const nntc_view *samples, int64_t first_sample, void *rows);

/* Fills one row of a port from `count` floats. */
nntc_status nntc_fill_port_from_floats(const nntc_port *port, const float *values, int64_t count, int64_t sample,
                                       void *row);

/* Fills a port from a range of the samples in an application's array. Fractions of an embedding's indices are cut off.
 */
nntc_status nntc_fill_port_from_array(const nntc_port *port, const float *array, nntc_range samples, void *rows);

/* Fills an integer port from one sample that a file holds in a dtype wider than fp32. */
nntc_status nntc_fill_port_from_file(const nntc_port *port, const nntc_elements *stored, int64_t sample, void *row);

/* Fills one row of an integer port from numbers that may be too large for fp32. */
nntc_status nntc_fill_port_from_doubles(const nntc_port *port, const double *values, int64_t sample, void *row);

/* Validates one sample of embedding indices that are held as floats, so that the error can name the sample. */
nntc_status nntc_check_indices(const nntc_port *port, const float *values, int64_t sample);

/* Fails on a NaN or infinity, or a label that its loss cannot take. An integer port is checked as it is filled. */
nntc_status nntc_check_samples(const nntc_port *port, int64_t first_sample, int64_t samples, const float *values);

#endif
