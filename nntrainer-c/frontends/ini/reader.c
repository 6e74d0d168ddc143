/* iniparser splits and unquotes the `key = value` lines. It keeps no line numbers, merges duplicates and misreads some
 * comments, so a pre-pass deals with whole lines and hands it each section's clean ones, led by their numbers. */
#include "nntrainer-c/frontends/ini/reader.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/formats/extent.h"
#include "nntrainer-c/formats/text_file.h"
#include "nntrainer-c/frontends/ini/text_loader.h"

enum {
  MAX_FILE_BYTES = 16 << 20,
  MAX_INIPARSER_LINE = 1000, /* With its number, it fits iniparser's buffer of 1024. */
  PENDING_BYTES = 16 * 1024, /* Loading takes time quadratic in the lines, so they go in small lots. */
};

typedef struct {
  nntc_document *document;
  nntc_section *section;
  int line; /* The one at fault, after a failure. */
  nntc_text_loader loader;
  char pending[PENDING_BYTES];
  size_t pending_bytes;
} reader;

static nntc_status add_parsed_entries(reader *r, const dictionary *parsed) {
  for (ssize_t i = 0; i < (ssize_t)parsed->size; i++) {
    if (!parsed->key[i]) continue;
    char *key;
    const int line = (int)strtol(parsed->key[i] + 1, &key, 10); /* ":12 name", being outside any section. */
    const nntc_status status =
        nntc_document_add_entry(r->document, r->section, (nntc_entry){key + 1, parsed->val[i], line});
    if (status != NNTC_OK) {
      r->line = line;
      return status;
    }
  }
  return NNTC_OK;
}

/* Where iniparser cannot copy a key or a value, it goes on with a null. */
static bool is_whole(const dictionary *parsed, int lines) {
  for (ssize_t i = 0; i < (ssize_t)parsed->size; i++) lines -= parsed->key[i] && parsed->val[i];
  return !lines;
}

static nntc_status fail_in_iniparser(void) {
  if (errno && errno != ENOMEM) return NNTC_FAIL_SYSTEM("iniparser cannot read the text");
  return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory in iniparser");
}

static nntc_status parse_pending(reader *r) {
  if (!r->pending_bytes) return NNTC_OK;
  int lines = 0;
  for (size_t i = 0; i < r->pending_bytes; i++) lines += r->pending[i] == '\n';
  dictionary *parsed = NULL;
  NNTC_TRY(nntc_text_loader_parse(&r->loader, r->pending, r->pending_bytes, &parsed));
  r->pending_bytes = 0;

  const nntc_status status = parsed && is_whole(parsed, lines) ? add_parsed_entries(r, parsed) : fail_in_iniparser();
  if (parsed) iniparser_freedict(parsed);
  return status;
}

/* Comments start at '#' or ';', except inside a quoted value. */
static nntc_status cut_comment(char *line) {
  char *end = line + strcspn(line, "#;=");
  if (*end == '=') {
    end += 1 + strspn(end + 1, " \t\f\v");
    if (*end == '"' || *end == '\'') {
      end = strchr(end + 1, *end);
      if (!end) return NNTC_FAIL(NNTC_BAD_MODEL, "a quote is not closed");
      end += 1 + strspn(end + 1, " \t\f\v");
      if (*end && *end != '#' && *end != ';') return NNTC_FAIL(NNTC_BAD_MODEL, "text follows the closing quote");
    }
    end += strcspn(end, "#;");
  }
  *end = '\0';
  return NNTC_OK;
}

/* Text pasted from a web page has no-break spaces around its words. One inside a word, as in a path, stays. */
static void blank_no_break_spaces(char *line) {
  static const char no_break[] = "\xc2\xa0", separators[] = " \t=,#;[]";
  for (char *at = line; (at = strstr(at, no_break)); at += 2) {
    if (at == line || strchr(separators, at[-1]) || strchr(separators, at[2]) || strncmp(at + 2, no_break, 2) == 0) {
      at[0] = at[1] = ' ';
    }
  }
}

/* Pasting brings zero-width spaces, and joining files brings byte-order marks. */
static void drop_invisibles(char *line) {
  char *to = line;
  for (const char *from = line; *from;) {
    if (strncmp(from, "\xe2\x80\x8b", 3) == 0 || strncmp(from, "\xef\xbb\xbf", 3) == 0) {
      from += 3;
    } else {
      *to++ = *from++;
    }
  }
  *to = '\0';
}

/* Takes one physical line off the text, without its comment or outer spaces. */
static nntc_status take_line(char **text, char **line) {
  *line = *text;
  *text += strcspn(*text, "\n");
  if (**text) *(*text)++ = '\0';
  drop_invisibles(*line);
  blank_no_break_spaces(*line);
  NNTC_TRY(cut_comment(*line));
  *line = nntc_trim(*line);
  return NNTC_OK;
}

/* Joins lines that end in a backslash, leaving the result where the first began. It counts the physical lines. */
static nntc_status take_logical_line(char **text, int *lines) {
  char *joined = *text;
  for (size_t used = 0;; used--) {
    char *line;
    ++*lines;
    NNTC_TRY(take_line(text, &line));
    const size_t length = strlen(line);
    NNTC_TRY(nntc_check_length("the line", used + length, NNTC_MAX_LINE_BYTES));
    memmove(joined + used, line, length + 1);
    used += length;
    if (!used || joined[used - 1] != '\\') return NNTC_OK;
    if (!**text || !length) return NNTC_FAIL(NNTC_BAD_MODEL, "the line ends in a backslash, but nothing follows");
  }
}

static nntc_status begin_section(reader *r, char *line) {
  NNTC_TRY(parse_pending(r));
  char *close = strchr(line, ']');
  if (!close) return NNTC_FAIL(NNTC_BAD_MODEL, "the section header lacks its ']'");
  if (close[1]) return NNTC_FAIL(NNTC_BAD_MODEL, "text follows the section header");
  *close = '\0';
  return nntc_document_add_section(r->document, nntc_trim(line + 1), r->line, &r->section);
}

/* iniparser has no room for a list of a thousand classes, and from version 4.2 it drops backslashes between quotes. */
static bool suits_iniparser(const reader *r, const char *line) {
  return r->loader.is_usable && strlen(line) <= MAX_INIPARSER_LINE && !strchr(line, '\\');
}

/* Splits and unquotes a line as iniparser 4.1 does. */
static nntc_status add_entry(reader *r, char *line) {
  NNTC_TRY(parse_pending(r));
  char *equals = strchr(line, '='), *value = nntc_trim(equals + 1);
  const size_t length = strlen(value);
  *equals = '\0';
  if (length > 1 && strchr("\"'", *value) && value[length - 1] == *value) {
    value[length - 1] = '\0';
    value++;
  }
  for (char *at = line; *at; at++) *at = nntc_lower(*at);
  return nntc_document_add_entry(r->document, r->section, (nntc_entry){nntc_trim(line), value, r->line});
}

static nntc_status queue_entry(reader *r, char *line) {
  if (!strchr(line, '=') || line[0] == '=') {
    return NNTC_FAIL(NNTC_BAD_MODEL, "expected 'key = value' or '[section]', not '%.60s'", line);
  }
  if (!r->section) return NNTC_FAIL(NNTC_BAD_MODEL, "'%.60s' stands before the first section", line);
  if (!suits_iniparser(r, line)) return add_entry(r, line);
  if (sizeof r->pending - r->pending_bytes < (size_t)2 * MAX_INIPARSER_LINE) NNTC_TRY(parse_pending(r));
  r->pending_bytes +=
      (size_t)snprintf(r->pending + r->pending_bytes, sizeof r->pending - r->pending_bytes, "%d %s\n", r->line, line);
  return NNTC_OK;
}

/* In `run#1.bin` or `3;3`, the rest is probably not meant as a comment. */
static void report_split_word(const reader *r, const char *line) {
  const size_t at = strcspn(line, "#;\"'\n");
  const bool splits = (line[at] == '#' || line[at] == ';') && memchr(line, '=', at) && !nntc_is_space(line[at - 1]) &&
                      line[at + 1] && !nntc_is_space(line[at + 1]);
  if (!splits) return;
  nntc_warn(r->document->region.context, "%s:%d: '%c' starts a comment; quote a value that holds it", r->document->file,
            r->line, line[at]);
}

static nntc_status parse_lines(reader *r, char *text) {
  for (int lines = 0; *text;) {
    char *line = text;
    r->line = lines + 1;
    report_split_word(r, line);
    NNTC_TRY(take_logical_line(&text, &lines));
    if (line[0]) NNTC_TRY(line[0] == '[' ? begin_section(r, line) : queue_entry(r, line));
  }
  return parse_pending(r);
}

static nntc_status record_origin(nntc_document *document, const nntc_file *file) {
  const char *path = nntc_file_name(file);
  char resolved[PATH_MAX];
  document->file = nntc_region_text(&document->region, path, strlen(path));
  if (!document->file) return NNTC_NO_MEMORY;
  if (file->kind != NNTC_AT_PATH) return NNTC_OK;
  if (!realpath(path, resolved)) return NNTC_FAIL_SYSTEM("cannot open");
  document->folder = nntc_region_text(&document->region, resolved, (size_t)(strrchr(resolved, '/') - resolved));
  return document->folder ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status read_file(reader *r, const nntc_file *file, nntc_region *work) {
  char *text = NULL;
  NNTC_TRY(nntc_read_text_file(file, MAX_FILE_BYTES, work, &text));
  r->document->file_bytes = strlen(text);
  NNTC_TRY(record_origin(r->document, file));
  return parse_lines(r, text);
}

nntc_status nntc_ini_read(nntc_document *document, nntc_file file) {
  const char *path = nntc_file_name(&file);
  nntc_region work = {.context = document->region.context};
  reader r = {.document = document};
  nntc_text_loader_open(&r.loader);
  const nntc_status status = read_file(&r, &file, &work);
  nntc_text_loader_close(&r.loader);
  nntc_region_release(&work);
  if (status == NNTC_OK) return status;

  if (r.line) {
    nntc_error_context("%s:%d", path, r.line);
  } else {
    nntc_error_context("%s", path);
  }
  nntc_document_clear(document);
  return status;
}
