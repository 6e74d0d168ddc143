# Shell functions that install Debian packages and drive meson. Source this from the project's root.
# It and `run` keep to macOS's bash 3.2, in which `set -u` takes an empty array for an unset one.

BUILD_PACKAGES=(gcc libc6-dev meson ninja-build pkg-config libiniparser-dev libjansson-dev zlib1g-dev libopenblas-dev
  libpng-dev libjpeg-dev libsndfile1-dev libsamplerate0-dev libutf8proc-dev libpcre2-dev libnanopb-dev nanopb
  protobuf-compiler)
TEST_PACKAGES=(g++ libgtest-dev libgmock-dev locales python3-numpy python3-pytest)

# Whether a package's contents are here, however they were installed.
has() {
  case "$1" in
    gcc) command -v "${CC:-cc}" ;;
    g++) command -v "${CXX:-c++}" ;;
    ninja-build) command -v ninja ;;
    libc6-dev) has_header stdio.h ;;
    libiniparser-dev) has_header iniparser/iniparser.h || has_header iniparser.h ;;
    libjansson-dev) pkg-config --exists jansson ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    libopenblas-dev) pkg-config --exists openblas || test -r /usr/lib64/libopenblasp.so.0 ;; # Fedora has no .pc file.
    libpng-dev) pkg-config --exists libpng ;;
    libjpeg-dev) pkg-config --exists libjpeg ;;
    libsndfile1-dev) pkg-config --exists sndfile ;;
    libsamplerate0-dev) pkg-config --exists samplerate ;;
    libutf8proc-dev) pkg-config --exists libutf8proc ;;
    libpcre2-dev) pkg-config --exists libpcre2-8 ;;
    libnanopb-dev) has_header pb_decode.h ;;
    nanopb) command -v nanopb_generator || command -v nanopb_generator.py ;;
    protobuf-compiler) command -v protoc ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    g++-aarch64-linux-gnu) command -v aarch64-linux-gnu-g++ ;;
    libc6-dev-arm64-cross) CC=aarch64-linux-gnu-gcc has_header stdio.h ;;
    gcc-arm-linux-gnueabihf) command -v arm-linux-gnueabihf-gcc ;;
    g++-arm-linux-gnueabihf) command -v arm-linux-gnueabihf-g++ ;;
    libc6-dev-armhf-cross) CC=arm-linux-gnueabihf-gcc has_header stdio.h ;;
    llvm) command -v llvm-strip ;;
    proguard-cli) command -v proguard ;;
    libclang-rt-dev) compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*.a" ;;
    qemu-user) command -v qemu-aarch64 ;;
    default-jdk-headless) command -v javac ;;
    libgtest-dev) pkg-config --exists gtest_main ;;
    libgmock-dev) pkg-config --exists gmock ;;
    locales) test -r /usr/share/i18n/locales/de_DE ;;
    dataset-fashion-mnist) test -r /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz ;;
    python3-numpy | python3-pytest) python3 -c 'import numpy, pytest' || /usr/bin/python3 -c 'import numpy, pytest' ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

has_header() { echo "#include <$1>" | "${CC:-cc}" -E -; }

# Installs those of the packages that are missing.
need() {
  local package missing=() as_root=()
  for package in "$@"; do has "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0

  ((EUID == 0)) || as_root=(sudo)
  if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! command -v sudo >/dev/null; }; then
    echo "Please install these, given by their Debian names, and try again: ${missing[*]}" >&2
    return 1
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq || true # One broken source need not stop the others.
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# Elsewhere than on Debian and its kin, a build goes on without what it can spare.
need_to_build() {
  if command -v apt-get >/dev/null; then
    need "${BUILD_PACKAGES[@]}"
    return
  fi
  need gcc libc6-dev meson ninja-build pkg-config || return
  local package absent=
  for package in "${BUILD_PACKAGES[@]}"; do has "$package" || absent="$absent $package"; done
  [[ -n $absent ]] || return 0
  echo "These are missing, given by their Debian names:$absent" >&2
  echo 'meson downloads iniparser, jansson and zlib. The rest are optional: see docs/building.md.' >&2
}

# configure FOLDER [MESON OPTIONS]: quiet unless it fails.
configure() {
  local folder=$1 log again=()
  [[ -f $folder/build.ninja ]] && again=(--reconfigure)
  log=$(meson setup "${again[@]}" "$@" 2>&1) || { echo "$log" >&2 && return 1; }
}

# build FOLDER [TARGETS]
build() {
  [[ -f $1/build.ninja ]] || configure "$1" -Dtests=disabled
  if [[ -t 1 ]]; then
    ninja -C "$@"
  else
    echo "Building in $1/" >&2
    local log
    log=$(ninja -C "$@" 2>&1) || { echo "$log" >&2 && return 1; }
  fi
}

# with_fixed_addresses COMMAND...: older sanitizers cannot cope with all of a newer kernel's random addresses.
with_fixed_addresses() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

# test_case NAME COMMAND...: reports as GoogleTest does, which .ci/run counts, and is otherwise quiet unless it fails.
# The command stops at its first failure, provided that the caller does not test this function's status.
failed_cases=0
test_case() {
  local log status start=$SECONDS
  log=$(set -eo pipefail && "${@:2}" 2>&1)
  status=$?
  if ((status == 0)); then
    echo "[       OK ] $1 ($(((SECONDS - start) * 1000)) ms)"
  else
    printf '%s\n[  FAILED  ] %s (%d ms)\n' "$log" "$1" $(((SECONDS - start) * 1000))
    failed_cases=$((failed_cases + 1))
  fi
}
