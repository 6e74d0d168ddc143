#!/usr/bin/env bash
# check_platforms.sh [android] [apple] [armv7] [hosts]: the packages for phones, built from the wraps by stand-ins for
# the NDK and Xcode; 32-bit Arm under emulation; and what differs on Fedora and macOS. The default is all four.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/setup.sh
need "${BUILD_PACKAGES[@]}" clang lld llvm git python3-venv default-jdk-headless proguard-cli strace qemu-user \
  {gcc,g++}-arm-linux-gnueabihf libc6-dev-armhf-cross gcc-aarch64-linux-gnu libc6-dev-arm64-cross || exit
build build nntc || exit

# A copy of the tree, so that no package from a stand-in lies where a real one would. It is kept, to build faster.
checkout=$PWD kept=$PWD/build-platforms tests=$PWD/build-platforms/tree/test/platforms work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$kept/tree"
rm -rf "$kept/tree/api"
git ls-files --cached --others --exclude-standard -z | tar --null --ignore-failed-read -T - -c | tar -C "$kept/tree" -x || exit
cd "$kept/tree" && scripts/wrap_sources.sh --substitute || exit
unoptimized=(-Dbuildtype=plain)

trained_loss() { "$@" --json | grep -m1 -oP '"loss": \K[-+.e0-9]+'; }

# trains_as_host MODEL NNTC...
trains_as_host() {
  local host other
  host=$(trained_loss "$checkout/build/nntc" train "$1")
  other=$(trained_loss "${@:2}" train "$1")
  echo "The loss is $host on the host, and $other here."
  awk -v a="$host" -v b="$other" 'BEGIN { exit !(a > 0 && (a - b) ^ 2 < (1e-4 * a) ^ 2) }'
}

# fails_saying TEXT COMMAND...
fails_saying() {
  if "${@:2}" >"$work/said" 2>&1; then return 1; fi
  cat "$work/said"
  grep -qF -e "$1" "$work/said"
}

source "$tests/android.sh"
source "$tests/apple.sh"
source "$tests/armv7.sh"
source "$tests/hosts.sh"
(($#)) || set -- android apple armv7 hosts

# Side by side, since meson and QEMU use one core each.
jobs=() status=0
for part in "$@"; do
  mkdir "$work/$part"
  (work=$work/$part && "check_$part"; ((failed_cases == 0))) >"$work/$part.log" 2>&1 &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
cat "$work"/*.log
exit $status
