/* The whole public API of nntrainer-c. */
#ifndef NNTC_NNTC_H
#define NNTC_NNTC_H

#include "nntc/context.h"
#include "nntc/conventions.h"
#include "nntc/description.h"
#include "nntc/dtype.h"
#include "nntc/edit.h"
#include "nntc/federated.h"
#include "nntc/file.h"
#include "nntc/fixed_point.h"
#include "nntc/frames.h"
#include "nntc/generate.h"
#include "nntc/integer.h"
#include "nntc/layer.h"
#include "nntc/layer_check.h"
#include "nntc/model.h"
#include "nntc/plan.h"
#include "nntc/run.h"
#include "nntc/shape.h"
#include "nntc/status.h"
#include "nntc/tensor.h"
#include "nntc/tensor_math.h"
#include "nntc/tensor_pool.h"
#include "nntc/training.h"
#include "nntc/weights.h"

#endif
