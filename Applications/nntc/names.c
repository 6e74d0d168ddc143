#include "names.h"

#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "support.h"

#ifdef __APPLE__
#define UTF8_LOCALE "en_US.UTF-8"
#else
#define UTF8_LOCALE "C.UTF-8"
#endif

typedef struct {
  uint32_t code;
  size_t bytes;
  bool is_printable; /* False for invalid UTF-8, controls, and changes of the writing direction. */
} character;

static character character_at(const char *text) {
  /* Names are UTF-8, whatever the environment says. The locale takes memory, so only commands that print names load it.
   */
  if (MB_CUR_MAX == 1) setlocale(LC_CTYPE, UTF8_LOCALE);
  wchar_t code;
  mbstate_t state = {0};
  const size_t bytes = mbrtowc(&code, text, strnlen(text, MB_LEN_MAX), &state);
  if (bytes > MB_LEN_MAX || code > 0x10ffff) return (character){'?', 1};
  const bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
  const bool changes_direction = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return (character){(uint32_t)code, bytes, !is_control && !changes_direction};
}

int text_width(const char *text) {
  int width = 0;
  for (character c; *text; text += c.bytes) {
    c = character_at(text);
    const int columns = c.is_printable ? wcwidth((wchar_t)c.code) : 1;
    width += columns < 0 ? 1 : columns;
  }
  return width;
}

/* Copies up to so many characters, and returns the rest. */
static const char *copy_sanitized(char *to, const char *name, size_t max_length) {
  for (character c; *name && max_length > 0; name += c.bytes, max_length--) {
    c = character_at(name);
    to = c.is_printable ? stpncpy(to, name, c.bytes) : stpcpy(to, "?");
  }
  *to = '\0';
  return name;
}

short_text name_text(const char *name, int max_length) {
  short_text result;
  if (*copy_sanitized(result.text, name, (size_t)max_length)) stpcpy(strchr(result.text, '\0'), "...");
  return result;
}

short_text class_text(const nntc_model *model, int64_t index, int max_length) {
  const char *name = nntc_model_class_name(model, (size_t)index);
  if (name) return name_text(name, max_length);
  short_text result;
  snprintf(result.text, sizeof result.text, "%" PRId64, index);
  return result;
}

static void print_sanitized(FILE *stream, const char *name, bool doubles_quotes) {
  for (character c; *name; name += c.bytes) {
    c = character_at(name);
    if (doubles_quotes && *name == '"') fputc('"', stream);
    fwrite(c.is_printable ? name : "?", 1, c.is_printable ? c.bytes : 1, stream);
  }
}

void print_name(FILE *stream, const char *name) { print_sanitized(stream, name, false); }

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
  print_sanitized(stream, name, true);
  if (needs_quotes) fputc('"', stream);
}

void print_xml_name(FILE *stream, const char *name) {
  for (character c; *name; name += c.bytes) {
    c = character_at(name);
    const bool is_character = c.is_printable && c.code != 0xfffe && c.code != 0xffff;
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
  copy_sanitized(copy, name, SIZE_MAX);
  text = json_string(copy);
  free(copy);
  return text;
}
