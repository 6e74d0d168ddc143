/* Advice to the system about the pages of a range of memory. */
#ifndef NNTC_BASE_PAGES_H
#define NNTC_BASE_PAGES_H

#include <stddef.h>

/* Gives back the pages of a mapping that were touched in that stretch. A file's keep their contents. */
void nntc_release_pages(void *place, size_t bytes);

/* Asks for the pages of a range that is about to be written. One call costs less than a fault for each page. */
void nntc_populate_pages(void *place, size_t bytes);

/* Asks for huge pages within a range of anonymous memory, where the system has them. */
void nntc_prefer_huge_pages(void *place, size_t bytes);

/* Gives back the pages that lie wholly within a range of the heap. Their contents are lost. */
void nntc_discard_pages(void *place, size_t bytes);

#endif
