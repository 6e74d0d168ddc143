/* The machine's roofline: its peak compute and memory bandwidth on that many threads. Each takes about half a second.
 */
#ifndef NNTC_COMMAND_ROOFLINE_H
#define NNTC_COMMAND_ROOFLINE_H

/* Measures fused multiply-adds, with the instruction set that a plan names. */
double peak_gflops(const char *isa, int threads);

/* Measures reading and writing more memory than caches hold. */
double peak_gbytes_per_second(int threads);

#endif
