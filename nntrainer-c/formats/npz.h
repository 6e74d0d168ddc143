/* NumPy's .npz files, which are ZIP archives of .npy files. */
#ifndef NNTC_FORMATS_NPZ_H
#define NNTC_FORMATS_NPZ_H

#include "nntrainer-c/formats/extent.h"

#define NNTC_ZIP_MAGIC "PK\3\4"

/* Narrows a whole archive to one array, whose checksum is verified. A compressed one is inflated into a temporary file,
 * which takes the archive's place. The name may be empty if there is only one. */
nntc_status nntc_npz_select(nntc_extent *part, const char *name);

#endif
