# For scripts/check_arm.sh.
executable('chosen_tables', 'chosen_tables.c', include_directories: internal_includes, dependencies: nntrainer_c_static_dep)
