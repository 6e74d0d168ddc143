# Debian's packages serve only its own Python, which need not be the first on the path.
has_modules = 'import importlib.util as u, sys; sys.exit(not (u.find_spec("numpy") and u.find_spec("pytest")))'
foreach name : ['python3', '/usr/bin/python3']
  python = find_program(name, required: false)
  if python.found() and run_command(python, '-c', has_modules, check: false).returncode() == 0
    test(
      'python',
      python,
      args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', meson.current_source_dir()],
      env: {
        'NNTC_GTEST_LINES': '1',
        'NNTC_LIBRARY': library.full_path(),
        'PYTHONPATH': meson.project_source_root() / 'api/python',
      },
      depends: library,
      timeout: 600,
    )
    break
  endif
endforeach
