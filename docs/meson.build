# Both pages are written by running what was built.
reference = []
if meson.is_cross_build()
  subdir_done()
endif

# The reference describes every layer and key.
if with_sequence_layers and with_imports
  reference = custom_target(
    output: 'reference.md',
    command: executable(
      'write_reference',
      'write_reference.c',
      include_directories: internal_includes,
      dependencies: nntrainer_c_static_dep,
    ),
    capture: true,
    build_by_default: true,
  )
endif

custom_target(
  output: 'nntc.1',
  command: [find_program('python3'), files('write_man_page.py'), nntc],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man1',
)
