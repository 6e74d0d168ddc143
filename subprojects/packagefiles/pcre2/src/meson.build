configure_file(input: 'config.h.generic', output: 'config.h', copy: true)
configure_file(input: 'pcre2.h.generic', output: 'pcre2.h', copy: true)
character_tables = configure_file(input: 'pcre2_chartables.c.dist', output: 'pcre2_chartables.c', copy: true)
