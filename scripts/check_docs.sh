#!/usr/bin/env bash
# Runs the manual's examples against build/, and checks its links and names. Arguments go to test/docs/check_docs.py.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh
need "${BUILD_PACKAGES[@]}" g++ libgtest-dev git python3 default-jdk-headless dataset-fashion-mnist espeak-ng
build build
exec python3 -B test/docs/check_docs.py "$@"
