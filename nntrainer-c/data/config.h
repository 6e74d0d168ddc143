/* The dataset sections, checked and typed. */
#ifndef NNTC_DATA_CONFIG_H
#define NNTC_DATA_CONFIG_H

#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/data/options.h"
#include "nntrainer-c/frontends/ini/settings.h"

typedef struct {
  const nntc_section *section; /* Null if the split has none. */
  int type;                    /* An index for nntc_data_kind_at. */
  nntc_generator generator;
  const char *path, *label_path;
  int64_t buffer_size;
  bool shuffle, drop_last;
  nntc_data_options options;
} nntc_data_config;

extern const nntc_key nntc_data_keys[];

nntc_status nntc_data_configs_parse(nntc_data_config configs[NNTC_SPLITS], const nntc_settings *settings,
                                    nntc_region *region);

#endif
