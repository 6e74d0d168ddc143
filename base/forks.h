/* Counters by which an object detects that the process has forked. They count from the first call of either. */
#ifndef NNTC_BASE_FORKS_H
#define NNTC_BASE_FORKS_H

/* Changes in both the parent and the child. */
unsigned nntc_fork_count(void);

/* Changes only in the child. */
unsigned nntc_fork_depth(void);

#endif
