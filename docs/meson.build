reference = custom_target(
  output: 'reference.md',
  command: executable(
    'write_reference',
    'write_reference.c',
    include_directories: internal_includes,
    dependencies: nntrainer_c_static_dep,
  ),
  capture: true,
  build_by_default: not meson.is_cross_build(),
)

# It is made from the command's --help, which a cross build cannot ask for.
if not meson.is_cross_build()
  custom_target(
    output: 'nntc.1',
    command: [find_program('python3'), files('write_man_page.py'), nntc],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
