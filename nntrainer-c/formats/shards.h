/* The index that transformers writes beside the shards of a large model's weights. */
#ifndef NNTC_FORMATS_SHARDS_H
#define NNTC_FORMATS_SHARDS_H

#include "base/region.h"
#include "nntc/file.h"

typedef NNTC_LIST(nntc_file) nntc_file_list;

bool nntc_is_shard_index(nntc_file file);

/* Appends each shard once. They must be files of the index's folder. */
nntc_status nntc_list_shards(const char *index, nntc_region *region, nntc_file_list *shards);

#endif
