#include "names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

typedef struct {
  uint32_t code;
  size_t bytes;
  bool is_plain; /* Neither broken UTF-8, nor a control, nor a change of the writing direction. */
} character;

static character character_at(const char *text) {
  const unsigned char *at = (const unsigned char *)text;
  character c = {*at, 1 + (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0)};
  json_t *valid = strnlen(text, c.bytes) == c.bytes ? json_stringn(text, c.bytes) : NULL;
  if (!valid) return (character){'?', 1};
  json_decref(valid);
  if (c.bytes > 1) c.code &= 0xffU >> (c.bytes + 1);
  for (size_t i = 1; i < c.bytes; i++) c.code = c.code << 6 | (at[i] & 0x3f);
  c.is_plain = c.code >= ' ' && !(c.code >= 0x7f && c.code < 0xa0) && !(c.code >= 0x2028 && c.code <= 0x202e) &&
               !(c.code >= 0x2066 && c.code <= 0x2069);
  return c;
}

/* Accents take no column, and East Asian scripts and emoji take two. */
int text_width(const char *text) {
  static const uint32_t wide[][2] = {{0x1100, 0x115f}, {0x2e80, 0xa4cf},   {0xac00, 0xd7a3},  {0xf900, 0xfaff},
                                     {0xff00, 0xff60}, {0x1f300, 0x1faff}, {0x20000, 0x3fffd}};
  int width = 0;
  for (character c; *text; text += c.bytes) {
    c = character_at(text);
    width += c.code < 0x300 || c.code > 0x36f;
    for (size_t i = 0; i < sizeof wide / sizeof *wide; i++) width += c.code >= wide[i][0] && c.code <= wide[i][1];
  }
  return width;
}

/* Copies up to so many characters, and returns the rest. */
static const char *copy_plain(char *to, const char *name, size_t longest) {
  for (character c; *name && longest > 0; name += c.bytes, longest--) {
    c = character_at(name);
    to = c.is_plain ? stpncpy(to, name, c.bytes) : stpcpy(to, "?");
  }
  *to = '\0';
  return name;
}

phrase name_phrase(const char *name, int longest) {
  phrase result;
  if (*copy_plain(result.text, name, (size_t)longest)) stpcpy(strchr(result.text, '\0'), "...");
  return result;
}

phrase class_phrase(const nntc_model *model, int64_t index, int longest) {
  const char *name = nntc_model_class_name(model, (size_t)index);
  if (name) return name_phrase(name, longest);
  phrase result;
  snprintf(result.text, sizeof result.text, "%" PRId64, index);
  return result;
}

static void print_plain(FILE *stream, const char *name, bool doubles_quotes) {
  for (character c; *name; name += c.bytes) {
    c = character_at(name);
    if (doubles_quotes && *name == '"') fputc('"', stream);
    fwrite(c.is_plain ? name : "?", 1, c.is_plain ? c.bytes : 1, stream);
  }
}

void print_name(FILE *stream, const char *name) { print_plain(stream, name, false); }

void print_padded_name(const char *name, int width) {
  print_name(stdout, name);
  const int spaces = width - text_width(name);
  printf("%*s  ", spaces > 0 ? spaces : 0, "");
}

/* An apostrophe keeps a spreadsheet from taking it for a formula. */
void print_csv_name(FILE *stream, const char *name) {
  const bool needs_quotes = strpbrk(name, ",;\"") != NULL;
  const char *first = name + strspn(name, " ");
  if (needs_quotes) fputc('"', stream);
  if (*first && strchr("=+-@", *first) && name[strspn(name, "+-.0123456789")]) fputc('\'', stream);
  print_plain(stream, name, true);
  if (needs_quotes) fputc('"', stream);
}

void print_xml_name(FILE *stream, const char *name) {
  for (character c; *name; name += c.bytes) {
    c = character_at(name);
    const bool is_character = c.is_plain && c.code != 0xfffe && c.code != 0xffff;
    const uint32_t code = is_character ? c.code : '?';
    if (code < 0x80 && !strchr("<>&", (int)code)) {
      fputc((int)code, stream);
    } else {
      fprintf(stream, "&#%" PRIu32 ";", code);
    }
  }
}

/* JSON escapes controls by itself, but cannot hold a file name that is not UTF-8. */
json_t *name_json(const char *name) {
  json_t *text = json_string(name);
  if (text) return text;
  char *copy = allocate_or_exit(strlen(name) + 1, 1);
  copy_plain(copy, name, SIZE_MAX);
  text = json_string(copy);
  free(copy);
  return text;
}
