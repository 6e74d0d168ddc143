/* The keys of a dataset section that say how to read its files. */
#ifndef NNTC_DATA_OPTIONS_H
#define NNTC_DATA_OPTIONS_H

#include "base/keys.h"

/* The first of each list of choices. */
enum { NNTC_AUTO };
enum { NNTC_CROP = 1, NNTC_STRETCH };
enum { NNTC_TAB = 1, NNTC_SEMICOLON, NNTC_BAR, NNTC_COMMA, NNTC_SPACE };
enum { NNTC_ANY_ROW = -1, NNTC_MAX_CLASS_NAME_BYTES = 255 };

extern const char *const nntc_resize_names[];

typedef struct {
  nntc_texts classes;

  int resize;
  nntc_reals mean, deviation;

  int64_t sample_rate;

  nntc_texts label_column, ignore_columns, categorical_columns, embedding_columns;
  bool standardize;
  int64_t header_row;      /* 0 for none. */
  bool header_row_is_hint; /* The key was set for another file, so it applies only to an ambiguous header. */
  int separator, decimal_mark, date_order;

  int64_t window, stride, horizon; /* Each is 0 unless it is set. */
  int window_label;
  nntc_texts recording_column;

  const char *tokenizer, *chat_template;
} nntc_data_options;

extern const nntc_key nntc_data_option_keys[];

/* The names of the keys that each kind of dataset takes, ending with null. */
extern const char *const nntc_table_keys[], *const nntc_image_keys[], *const nntc_audio_keys[], *const nntc_text_keys[];

/* The options of a section that sets no keys. */
extern const nntc_data_options nntc_default_data_options;

#endif
