# The package calls the library through ctypes, so it counts as pure, and one wheel serves every version of Python.
python = import('python').find_installation()
package_folder = python.get_install_dir(pure: true) / 'nntc'

python.install_sources(
  'nntc/__init__.py',
  'nntc/_errors.py',
  'nntc/_federated.py',
  'nntc/_files.py',
  'nntc/_frames.py',
  'nntc/_generation.py',
  'nntc/_gradients.py',
  'nntc/_handle.py',
  'nntc/_keys.py',
  'nntc/_library.py',
  'nntc/_model.py',
  'nntc/_module_checks.py',
  'nntc/_progress.py',
  'nntc/_pytorch.py',
  'nntc/_tensors.py',
  'nntc/_training.py',
  'nntc/_weights.py',
  'nntc/py.typed',
  subdir: 'nntc',
  pure: true,
)

python.install_sources(
  'nntc/flower/__init__.py',
  'nntc/flower/_client.py',
  'nntc/flower/_grid.py',
  'nntc/flower/_options.py',
  'nntc/flower/_records.py',
  'nntc/flower/_server.py',
  subdir: 'nntc/flower',
  pure: true,
)

# A wheel cannot hold the symbolic links of a library with a version.
shared_library(
  'nntrainer-c',
  objects: archive.extract_all_objects(recursive: true),
  dependencies: library_dependencies,
  link_args: library_link_arguments,
  install: true,
  install_dir: package_folder,
  install_tag: 'python-runtime',
)
