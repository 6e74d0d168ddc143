/* What this machine reaches when that many threads do nothing else. Each takes about half a second. */
#ifndef NNTC_COMMAND_PEAKS_H
#define NNTC_COMMAND_PEAKS_H

/* Multiplying and adding, with the instruction set that a plan names. */
double peak_gflops(const char *isa, int threads);

/* Reading and writing more memory than caches hold. */
double peak_gbytes_per_second(int threads);

#endif
