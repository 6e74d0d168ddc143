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
