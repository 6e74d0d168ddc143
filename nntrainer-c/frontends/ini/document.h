/* A model's description as text: sections of keys and values, each of which remembers where it came from. */
#ifndef NNTC_FRONTENDS_INI_DOCUMENT_H
#define NNTC_FRONTENDS_INI_DOCUMENT_H

#include "base/keys.h"

#include <stdbool.h>
#include "base/name_index.h"
#include "nntc/description.h"
#include "nntc/run.h"
#include "nntc/status.h"

#define NNTC_MODEL_SECTION "Model"
#define NNTC_OPTIMIZER_SECTION "Optimizer" /* Also found as "Optimizers". */
#define NNTC_SCHEDULE_SECTION "LearningRateScheduler"
#define NNTC_OLD_DATA_SECTION "DataSet"

enum { NNTC_SPLITS = NNTC_TEST_SET + 1 };

enum { NNTC_MAX_NAME_BYTES = 1000, NNTC_MAX_LINE_BYTES = 1 << 20 };

/* The `type` of a dataset section that has one. */
#define NNTC_GENERATOR_TYPE "generator"

/* A generator produces the samples of a dataset in sequence, one per call. */
typedef struct {
  nntc_status (*make)(void *self, float **inputs, float **labels, bool *last);
  void *self;
} nntc_generator;

typedef nntc_key_info nntc_entry;

typedef struct {
  const char *name;
  const char *file; /* Null without an INI file. */
  int line;
  NNTC_LIST(nntc_entry) entries;
} nntc_section;

/* Start one with {.region.context = context}. */
typedef struct {
  nntc_region region;
  const char *file;   /* As the user named it, or null. */
  const char *folder; /* The base of relative paths, or null. */
  size_t file_bytes;
  NNTC_LIST(nntc_section) sections;
  nntc_name_index by_name;
  bool is_nntrainer;    /* It follows NNTrainer's conventions; see nntc/conventions.h. */
  bool is_bare_network; /* It was read from a file that has a network and no keys, or from a bundle of one. */
  struct nntc_backbones *backbones;       /* The model's imported files, which outlive it. They may be null. */
  nntc_generator generators[NNTC_SPLITS]; /* For the dataset sections of that type. */
} nntc_document;

void nntc_document_clear(nntc_document *document);

nntc_status nntc_check_section_count(size_t count);
nntc_status nntc_check_length(const char *what, size_t bytes, size_t most);

/* These copy their texts, and refuse a duplicate. The section is valid until the next is added. */
nntc_status nntc_document_add_section(nntc_document *document, const char *name, int line, nntc_section **section);
nntc_status nntc_document_add_entry(nntc_document *document, nntc_section *section, nntc_entry entry);

/* Appends a section from elsewhere, which remembers its file and lines. */
nntc_status nntc_document_copy_section(nntc_document *document, const nntc_section *from, nntc_section **section);

/* Copies a section in place of any that has the name. A failure changes nothing. */
nntc_status nntc_document_replace_section(nntc_document *document, const char *name, const nntc_section *from);

/* Copies the file and the folder. */
nntc_status nntc_document_copy_location(nntc_document *document, const nntc_document *from);

/* Replaces the document with the draft if the status is a success, and else clears the draft. Returns the status. */
nntc_status nntc_document_commit(nntc_document *document, nntc_document *draft, nntc_status status);

/* These fill an empty document. The second leaves out the sections. */
nntc_status nntc_document_copy(nntc_document *document, const nntc_document *from);
nntc_status nntc_document_copy_origin(nntc_document *document, const nntc_document *from);

/* Adds, replaces or, given a null value, removes. */
nntc_status nntc_document_set(nntc_document *document, const char *section_name, const char *key, const char *value);

/* Resolves the second spelling that a reserved name may have. */
const char *nntc_canonical_section_name(const char *name);

/* These return null if there is none. */
nntc_section *nntc_document_find(const nntc_document *document, const char *name);
nntc_entry *nntc_section_find(const nntc_section *section, const char *key);

/* Puts "model.ini:12: [section] key" before the error message. The key may be null. */
void nntc_error_at(const nntc_section *section, const char *key);

/* These pass a status on, and say where a failure lies. */
static inline nntc_status nntc_locate_error(nntc_status status, const nntc_section *section, const char *key) {
  if (status != NNTC_OK) nntc_error_at(section, key);
  return status;
}

static inline nntc_status nntc_locate_error_in_file(nntc_status status, const nntc_document *document) {
  if (status != NNTC_OK && document->file) nntc_error_context("%s", document->file);
  return status;
}

/* A key table and the struct that it fills. */
typedef struct {
  const nntc_key *keys;
  void *config;
} nntc_key_group;

/* Every entry must belong to one of the groups. Keys that are not given take their defaults. */
nntc_status nntc_section_parse(const nntc_section *section, const nntc_key_group *groups, size_t group_count,
                               nntc_region *region);

/* Resolves a path that a key gives. A relative path starts from the INI file's folder. A file to read that is not there
 * is also looked up in the working directory, where NNTrainer looks. Returns null when out of memory. */
const char *nntc_resolve_path(const nntc_document *document, const char *path, bool for_reading, nntc_region *region);

/* Parses keys written on one line, such as "unit=3 | activation=relu", into a section that belongs to no document. */
nntc_status nntc_section_from_properties(nntc_section *section, const char *text, nntc_region *region);

#endif
