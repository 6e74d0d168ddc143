#!/usr/bin/env bash
# Cross-builds for aarch64 in build-arm/, and tests that build on three emulated CPUs against build/nntc. Then it
# tests builds with options off against that one.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/setup.sh
source test/options/checks.sh
need "${BUILD_PACKAGES[@]}" gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user lld-19 || exit

sysroot=$PWD/build-arm/sysroot
[[ -f $sysroot/sysroot.ini ]] || scripts/arm_sysroot.sh "$sysroot" || exit
cross_files=(--cross-file cross/aarch64-linux.ini --cross-file "$sysroot/sysroot.ini")
configure build-arm "${cross_files[@]}" -Dtests=enabled -Dpng=enabled -Djpeg=enabled -Dwerror=true || exit
build build-arm programs test/tensor_test test/graph_test test/arm/chosen_tables && build build nntc || exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# on CPU PROGRAM...
on() {
  qemu-aarch64 -cpu "$1" -L /usr/aarch64-linux-gnu \
    -E "LD_LIBRARY_PATH=${library_folder:+$library_folder:}/usr/aarch64-linux-gnu/lib:$sysroot/usr/lib/aarch64-linux-gnu" "${@:2}"
}

# picks CPU EXPECTED
picks() { diff <(echo "$2 flushed") <(on "$1" build-arm/test/arm/chosen_tables); }

# trained_loss NNTC...
trained_loss() { "$@" train test/arm/model.ini --json | grep -m1 -oP '"loss": \K[-+.e0-9]+'; }

trains_as_host() {
  local host arm
  host=$(trained_loss build/nntc)
  arm=$(trained_loss on "$1" build-arm/nntc)
  echo "The loss is $host on the host, and $arm on Arm."
  awk -v a="$host" -v b="$arm" 'BEGIN { exit !(a > 0 && (a - b) ^ 2 < (1e-4 * a) ^ 2) }'
}

integers_match_host() {
  local case=test/api/pytorch/residual
  local predict=(predict $case/model.ini --load "$work/integer.safetensors" --input $case/image.npy --output)
  build/nntc quantize $case/model.ini --load $case/start.safetensors --save "$work/integer.safetensors" \
    --dtype qint8 --activations qint8 --no-eval
  build/nntc "${predict[@]}" "$work/host.npy"
  on "$1" build-arm/nntc "${predict[@]}" "$work/arm.npy"
  cmp "$work/host.npy" "$work/arm.npy"
}

# kernel_tests CPU FILTER: a line for each test that passes, and all that is known if one fails.
kernel_tests() {
  local suite log=$work/$1.log
  for suite in tensor graph; do
    on "$1" "build-arm/test/${suite}_test" --gtest_filter="$2" >>"$log" 2>&1 || { cat "$log" && return 1; }
  done
  sed -n "s/^\[       OK \] /&$1: /p" "$log" | grep .
}

# The float kernels are the same on all three, so their longest tests run only on the CPU with the fewest instructions.
kernel_tests cortex-a53 '*' >"$work/oldest" &
for cpu_and_tile in cortex-a53:neon cortex-a76:dotprod max:i8mm; do
  cpu=${cpu_and_tile%:*} tile=${cpu_and_tile#*:}
  test_case "$cpu: picks neon and $tile" picks "$cpu" "neon $tile"
  test_case "$cpu: trains as the host does" trains_as_host "$cpu"
  test_case "$cpu: an integer model gives the host's bits" integers_match_host "$cpu"
  [[ $cpu == cortex-a53 ]] || kernel_tests "$cpu" '-*Convolution.*:Gradient.*' || failed_cases=$((failed_cases + 1))
done
NNTC_ISA=neon test_case 'max: obeys NNTC_ISA=neon' picks max 'neon i8mm'
NNTC_ISA=portable test_case 'max: obeys NNTC_ISA=portable' picks max 'portable neon'
NNTC_ISA=portable test_case 'max: trains on the portable kernels' trains_as_host max
test_case 'aarch64: the library is small enough' scripts/check_size.sh build-arm/libnntrainer-c.so
check_options || failed_cases=$((failed_cases + 1))
wait $! || failed_cases=$((failed_cases + 1))
cat "$work/oldest"
((failed_cases == 0))
