/* Keys are data: a table says how each key's text becomes a field of a config struct. */
#ifndef NNTC_BASE_KEYS_H
#define NNTC_BASE_KEYS_H

#include <stddef.h>
#include <stdint.h>

#include "base/region.h"
#include "nntc/shape.h"

typedef struct {
  const int64_t *items;
  size_t count;
} nntc_integers;

typedef struct {
  const double *items;
  size_t count;
} nntc_reals;

typedef struct {
  const char *const *items;
  size_t count;
} nntc_texts;

/* The values that a number may take. */
typedef struct {
  double min, max;
  const char *wording;
} nntc_bounds;

extern const nntc_bounds nntc_positive, nntc_non_negative, nntc_zero_to_one, nntc_below_one, nntc_inside_zero_to_one;

/* Only the writer of docs/reference.md reads help. Any file may be built without the texts, but the room for them in
 * the rows can go only if all are, as in a cross build. */
#if defined(NNTC_WITHOUT_HELP) || defined(NNTC_CROSS_BUILD)
#define NNTC_HELP(text) .help = 0
#else
#define NNTC_HELP(text) .help = (text)
#endif
#ifdef NNTC_CROSS_BUILD
typedef bool nntc_help;
#else
typedef const char *nntc_help;
#endif

typedef struct nntc_key nntc_key;

/* May alter the text, and keep pointers into it: it lives in the region. */
typedef nntc_status nntc_key_parser(const nntc_key *key, char *text, nntc_region *region, void *field);

/* A table ends with a zeroed row. A key with no default leaves its field zero when it is not given. */
struct nntc_key {
  const char *name;
  uint32_t offset;
  bool required, has_choices;
  nntc_help help;
  nntc_key_parser *parse;
  const char *alias;
  const char *default_value;
  union {
    const nntc_bounds *bounds;  /* For numbers. */
    const char *const *choices; /* It ends with null. Set it with NNTC_CHOICES. */
  };
};

nntc_key_parser nntc_parse_int_key, nntc_parse_real_key, nntc_parse_bool_key, nntc_parse_choice_key,
    nntc_parse_bytes_key, nntc_parse_text_key, nntc_parse_pair_key, nntc_parse_ints_key, nntc_parse_reals_key,
    nntc_parse_texts_key, nntc_parse_shape_key;

#define NNTC_CHOICES(names) .choices = (names), .has_choices = true

/* The key is named after its field, whose type is given on the right. */
#define NNTC_KEY(config, field, parser) .name = #field, .offset = offsetof(config, field), .parse = (parser)
#define NNTC_KEY_INT(config, field) NNTC_KEY(config, field, nntc_parse_int_key)       /* int64_t */
#define NNTC_KEY_REAL(config, field) NNTC_KEY(config, field, nntc_parse_real_key)     /* double */
#define NNTC_KEY_BOOL(config, field) NNTC_KEY(config, field, nntc_parse_bool_key)     /* bool */
#define NNTC_KEY_CHOICE(config, field) NNTC_KEY(config, field, nntc_parse_choice_key) /* int, an index */
#define NNTC_KEY_BYTES(config, field) NNTC_KEY(config, field, nntc_parse_bytes_key)   /* int64_t */
#define NNTC_KEY_TEXT(config, field) NNTC_KEY(config, field, nntc_parse_text_key)     /* const char * */
#define NNTC_KEY_PAIR(config, field) NNTC_KEY(config, field, nntc_parse_pair_key)     /* int64_t[2] */
#define NNTC_KEY_INTS(config, field) NNTC_KEY(config, field, nntc_parse_ints_key)     /* nntc_integers */
#define NNTC_KEY_REALS(config, field) NNTC_KEY(config, field, nntc_parse_reals_key)   /* nntc_reals */
#define NNTC_KEY_TEXTS(config, field) NNTC_KEY(config, field, nntc_parse_texts_key)   /* nntc_texts */
#define NNTC_KEY_SHAPE(config, field) NNTC_KEY(config, field, nntc_parse_shape_key)   /* nntc_shape, 1:C:H:W */

/* The row with that name or alias, or null. */
const nntc_key *nntc_key_find(const nntc_key *table, const char *name);

nntc_status nntc_key_assign(const nntc_key *key, const char *text, nntc_region *region, void *config);

/* A list as a value again. Null when out of memory. */
char *nntc_join_texts(nntc_texts list, const char *separator, nntc_region *region);

#endif
