# Gives Flower an environment of its own, since it pins many packages. Source this after setup.sh.

FLOWER_PYTHON=$PWD/build/flower/bin/python

# prepare_flower [PIP PACKAGES]: installs what is missing, builds the library, and points Python at this tree.
prepare_flower() {
  need_to_build
  need python3 python3-venv
  build build library
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "Flower needs Python 3.11 or later, but python3 is $(python3 --version)" >&2
    return 1
  fi
  [[ -x $FLOWER_PYTHON ]] || python3 -m venv build/flower
  local modules
  modules=$(IFS=, && set -- flwr psutil "$@" && echo "$*")
  if ! "$FLOWER_PYTHON" -c "import $modules" 2>/dev/null; then
    echo "Installing Flower in build/flower" >&2
    "$FLOWER_PYTHON" -m pip install -q --disable-pip-version-check 'flwr==1.42.*' psutil "$@" >&2
  fi
  NNTC_LIBRARY=$(find "$PWD/build" -maxdepth 1 -name libnntrainer-c.so -o -name libnntrainer-c.dylib)
  export NNTC_LIBRARY PYTHONPATH=$PWD/api/python
  export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1
}
