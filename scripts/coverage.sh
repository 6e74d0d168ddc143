#!/usr/bin/env bash
# Runs the tests in build-coverage/, and fails if they reach less than 90% of the library's lines.
# build-coverage/lines.txt then lists each file's missed lines.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh
need "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" gcovr

configure build-coverage -Dtests=enabled -Db_coverage=true -Doptimization=g
build build-coverage
find build-coverage -name '*.gcda' -delete
meson test -C build-coverage --print-errorlogs --timeout-multiplier 3

# The Java binding is a library of its own. Threads share the counters, so a count can be absurd, but not wrongly zero.
gcovr build-coverage --root . --filter '(api|base|layers|memory|nntrainer-c|tensor)/' --exclude api/jni/ \
  --gcov-ignore-parse-errors --output build-coverage/lines.txt --print-summary --fail-under-line 90 2>build-coverage/gcovr.log
