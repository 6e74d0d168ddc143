configure_file(
  input: 'jansson_config.h.in',
  output: 'jansson_config.h',
  configuration: {
    'var': 'var', # In a comment.
    'json_inline': 'inline',
    'json_have_long_long': 1,
    'json_have_localeconv': 1,
    'json_have_atomic_builtins': 1,
    'json_have_sync_builtins': 1,
  },
)

# Without USE_URANDOM it seeds its hash tables from the time and the process's number, and so opens no file.
features = {}
foreach name : ['ATOMIC_BUILTINS', 'GETPID', 'GETTIMEOFDAY', 'SCHED_H', 'SCHED_YIELD', 'STDINT_H', 'SYS_TIME_H', 'UNISTD_H']
  features += {'HAVE_' + name: 1}
endforeach
configure_file(output: 'jansson_private_config.h', configuration: features)
