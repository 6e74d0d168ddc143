/* A session's memory plan, as the public API describes it. */
#ifndef NNTC_RUNTIME_REPORT_H
#define NNTC_RUNTIME_REPORT_H

#include "nntrainer-c/runtime/session.h"

/* Lists the buffers of the main program, and fills in the plan but for its sizes, which are set already. */
nntc_status nntc_describe_plan(nntc_session *session);

#endif
