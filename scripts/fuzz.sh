#!/usr/bin/env bash
# fuzz.sh [SECONDS [TARGET...]]: runs the libFuzzer targets of test/fuzz under ASan and UBSan, each for that long.
# Without arguments, each replays its seeds and a fixed number of mutations, the same every time.
# Corpora, and any input that fails, are kept in build-fuzz. The target, given that file, runs it again.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/setup.sh
need "${BUILD_PACKAGES[@]}" clang libclang-rt-dev || exit

declare -A runs=([arrays]=20000 [bin]=1000 [csv]=10000 [ini]=2000 [peft]=1000 [images]=5000 [properties]=1000
  [bundle]=2000 [gguf]=2000 [hugging_face]=2000 [onnx]=10000 [sounds]=5000 [tokenizer]=5000 [updates]=2000
  [weights]=1500)
seconds=${1-} targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(printf '%s\n' "${!runs[@]}" | sort)
out=$PWD/build-fuzz

prepare() {
  local list=$PWD/test/fuzz/unwatched.txt
  local flags="-fno-sanitize-recover=all -fsanitize=float-cast-overflow -fsanitize-ignorelist=$list -gline-tables-only"
  flags+=" -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp -fsanitize-coverage-ignorelist=$list"
  CC=clang configure "$out" -Dtests=disabled -Dblas=disabled -Db_sanitize=address,undefined \
    -Db_lundef=false -Doptimization=1 -Dc_args="$flags"
  build "$out" "${targets[@]/#/test/fuzz/}"
  rm -rf "$out/seeds"
  python3 test/fuzz/write_seeds.py "$out/seeds"
}

fuzz() {
  local target=(with_fixed_addresses "$out/test/fuzz/$1") corpus=$out/corpus/$1 length
  # What the library compares includes addresses and temporary names, so a run that must repeat cannot learn from that.
  length=(-seed=1 -runs="${runs[$1]}" -reload=0 -use_cmp=0 -use_memmem=0)
  if [[ $seconds ]]; then length=(-max_total_time="$seconds"); else corpus=$(mktemp -dp "$TMPDIR"); fi
  mkdir -p "$corpus"
  NNTC_FUZZ_SEEDS=$out/seeds/$1 "${target[@]}"
  "${target[@]}" "${length[@]}" -dict="$out/seeds/$1.dict" -max_len=8192 -len_control=50 -timeout=60 \
    -malloc_limit_mb=256 -artifact_prefix="$out/$1-" "$corpus" "$out/seeds/$1"
}

test_case 'the fuzz targets build' prepare
((failed_cases == 0)) || exit

TMPDIR=$(mktemp -dp /dev/shm 2>/dev/null || mktemp -d) || exit # Each input is a few files, which a disk makes slow.
export TMPDIR ASAN_OPTIONS=allow_addr2line=1 UBSAN_OPTIONS=print_stacktrace=1
export NNTC_ISA=${NNTC_ISA:-avx2} # So that CPUs with more take the same paths.
trap 'rm -rf "$TMPDIR"' EXIT
for target in "${targets[@]}"; do test_case "fuzzing $target finds nothing" fuzz "$target"; done
((failed_cases == 0))
