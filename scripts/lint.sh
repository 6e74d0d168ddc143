#!/usr/bin/env bash
# Format, lint, warnings and the folder order. Every check runs, and any complaint fails the script.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/setup.sh
need "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" clang-format clang-tidy git python3-venv \
  gcc-aarch64-linux-gnu libc6-dev-arm64-cross default-jdk-headless || exit

tools=build-lint/venv/bin
# Unoptimized, since clang-tidy refuses the flags that GCC optimizes with. CI's own build has the optimizer's warnings.
configure build-lint -Doptimization=0 -Dtests=enabled -Djava=true -Dwerror=true || exit
[[ -x $tools/flwr ]] || { python3 -m venv build-lint/venv && $tools/pip install -q ruff==0.17.8 mypy==2.5.0 numpy \
  'flwr==1.42.*' types-psutil; } || exit

failed=0
check() {
  echo "lint: $1"
  "${@:2}" || { echo "lint: $1 FAILED" && failed=1; }
}

sources() { git ls-files --cached --others --exclude-standard -z -- "$@"; }
format_c() { sources '*.c' '*.h' '*.cpp' | xargs -0 clang-format --dry-run --Werror; }
arm_only=(tensor/integer/simd/tile_{dotprod,i8mm}.c)
tidy() { xargs -0 -P "$(nproc)" -n 2 clang-tidy -p build-lint --quiet "$@" 2>&1 | sed '/ generated\.$/d'; }

# The static analyzer takes most of CI's time, so it explores a fifth of its default number of nodes in each function.
analyzer_limit=(--extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=45000})
tidy_c() { sources '*.c' '*.cpp' ':!test/*.cpp' "${arm_only[@]/#/:!}" | tidy "${analyzer_limit[@]}"; }

# As they are built: through the file that includes all of a suite.
tidy_suites() {
  printf '%s\0' build-lint/test/*.p/*-unity0.cpp |
    tidy --config-file=test/.clang-tidy --checks=-bugprone-suspicious-include --header-filter='^\.\./|_test\.cpp$|/test/support/'
}
tidy_arm() {
  clang-tidy --quiet --header-filter='neon|lanes|arm_' "${arm_only[@]}" tensor/{kernels,integer}/simd/table.c tensor/integer/kernels.c -- \
    --target=aarch64-linux-gnu -march=armv8.2-a+dotprod+i8mm -I. -Iapi/include -DNNTC_ARM_KERNELS -DNNTC_ISA_NEON 2>&1 |
    sed '/ generated\.$/d'
}

check clang-format format_c
check 'folder order' scripts/check_includes.sh
check 'compiler warnings' build build-lint programs
check 'reference docs' cmp docs/reference.md build-lint/docs/reference.md
check clang-tidy tidy_c
check 'clang-tidy for the suites' tidy_suites
check 'clang-tidy for Arm' tidy_arm
check ruff $tools/ruff check -q .
check 'ruff format' $tools/ruff format -q --check .
check mypy $tools/mypy
exit $failed
