/* A session's memory plan, as the public API describes it. */
#ifndef NNTC_RUNTIME_REPORT_H
#define NNTC_RUNTIME_REPORT_H

#include "nntrainer-c/runtime/session.h"

/* Fills in the session's plan, except for the sizes, which are set already. */
nntc_status nntc_describe_plan(nntc_session *session);

/* Describes the parameters in the pool, and then the main program's buffers. Returns null past the last. */
const nntc_buffer_info *nntc_session_buffer(const nntc_session *session, size_t index);

#endif
