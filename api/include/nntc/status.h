/* How calls report failure. */
#ifndef NNTC_STATUS_H
#define NNTC_STATUS_H

#if defined(__GNUC__)
#define NNTC_API __attribute__((visibility("default")))
#else
#define NNTC_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add codes, so treat an unknown one as a failure. */
typedef enum nntc_status {
  NNTC_OK = 0,
  NNTC_BAD_CALL = 1,     /* A null argument or a call out of order: fix the program. */
  NNTC_BAD_MODEL = 2,    /* The description is wrong: fix the INI file or the key. */
  NNTC_BAD_DATA = 3,     /* Samples or weights are damaged, or do not fit the model. */
  NNTC_IO_ERROR = 4,     /* The system refused to open, read or write a file. */
  NNTC_NO_MEMORY = 5,    /* An allocation failed, or the memory budget is too small. */
  NNTC_NOT_FINITE = 6,   /* A loss, gradient or weight is NaN or infinite: lower the learning rate. */
  NNTC_CHECK_FAILED = 7, /* nntc_check_layer has found a fault in the layer. */
  NNTC_CANCELLED = 8,    /* The training was cancelled, and nothing is lost. */
} nntc_status;

/* The cause of this thread's latest failure, as one line of UTF-8. The next failure overwrites it. */
NNTC_API const char *nntc_last_error(void);

#ifdef __cplusplus
}
#endif
#endif
