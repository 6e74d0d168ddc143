# What the packages for Android and iOS share. Source this from the project's root.
source scripts/setup.sh

# need_for_package MESON_OPTIONS...: the tools that run on this machine. The libraries come from the wraps.
need_for_package() {
  need meson ninja-build
  [[ " $* " == *' -Donnx=disabled '* ]] || need nanopb || {
    echo "ONNX needs nanopb's generator: 'pip install nanopb==0.4.9.1 grpcio-tools', or pass -Donnx=disabled." >&2
    return 1
  }
}

# configure_exactly FOLDER MESON_OPTIONS...: meson would keep an earlier run's options and compiler, so a change of
# either starts afresh.
configure_exactly() {
  local settings
  settings=$(echo "$*" && cat cross/*.ini "$1".ini 2>/dev/null || true)
  [[ -f $1/build.ninja && $settings == "$(cat "$1/settings" 2>/dev/null)" ]] && return
  rm -rf "$1"
  configure "$@"
  echo "$settings" >"$1/settings"
}

# copy_licenses BUILD_FOLDER TO: ours, and those of the wraps that the build has linked in.
copy_licenses() {
  local wrap license
  mkdir -p "$2"
  cp LICENSE "$2/nntrainer-c-LICENSE"
  for wrap in "$1"/subprojects/*/; do
    wrap=$(basename "$wrap")
    for license in "subprojects/$wrap"/{LICEN[CS]E*,README.ijg}; do
      if [[ -f $license ]]; then cp "$license" "$2/$wrap-${license##*/}"; fi
    done
  done
}
