/* Stands between the library and the system, and fails the calls that a test chooses. It takes the place of the C
 * library's functions, for the library's dependencies too, and the linker routes the pieces of regions through it. */
#ifndef NNTC_TEST_FAULTS_INJECTION_H
#define NNTC_TEST_FAULTS_INJECTION_H

#include <stdbool.h>

enum {
  OF_MEMORY = 1,  /* Blocks, mappings and threads. */
  OF_REGIONS = 2, /* Their pieces, any of which might have needed a new block. */
  OF_FILES = 4,
};

typedef struct {
  int kinds;
  long calls_before; /* Of those kinds. */
  bool lasts;        /* The later ones fail too. */
  bool hiccups;      /* Every other call is interrupted, and reads and writes stop halfway. */

  /* The first failure. */
  const char *call; /* Null until there is one. */
  int error;
} fault;

/* Holds for this thread, until it is replaced or null. */
void inject(fault *plan);

/* Blocks and mappings. */
long held_by_process(void);

/* If it is not null, it sees each file that is renamed into place. */
extern void (*on_rename)(const char *path);

#endif
