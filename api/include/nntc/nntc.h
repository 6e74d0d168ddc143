/* The whole public API of nntrainer-c. */
#ifndef NNTC_NNTC_H
#define NNTC_NNTC_H

#include "nntc/context.h"
#include "nntc/model.h"
#include "nntc/plan.h"
#include "nntc/run.h"
#include "nntc/shape.h"
#include "nntc/status.h"
#include "nntc/weights.h"

#endif
