/* What writing to a file in place changes. Replacing or deleting it leaves an open descriptor as it was. */
#ifndef NNTC_BASE_FILE_STAMP_H
#define NNTC_BASE_FILE_STAMP_H

#include <stdint.h>

#include "base/error.h"

typedef struct nntc_file_stamp {
  int64_t bytes, seconds, nanoseconds;
} nntc_file_stamp;

/* A negative descriptor gives zeros. */
nntc_status nntc_stamp_file(int fd, nntc_file_stamp *stamp);

#endif
