/* A session's memory plan, as the public API describes it. */
#ifndef NNTC_RUNTIME_REPORT_H
#define NNTC_RUNTIME_REPORT_H

#include "nntrainer-c/runtime/session.h"

/* Fills in the plan but for its sizes, which are set already. */
nntc_status nntc_describe_plan(nntc_session *session);

/* The parameters in the pool, and then the buffers of the main program; null past the last. */
const nntc_buffer_info *nntc_session_buffer(const nntc_session *session, size_t index);

#endif
