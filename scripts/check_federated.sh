#!/usr/bin/env bash
# Tests nntc.flower: with Flower's strategies in one process, and over a real SuperLink and SuperNodes on loopback.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh
source scripts/flower.sh
prepare_flower pytest
NNTC_GTEST_LINES=1 exec "$FLOWER_PYTHON" -m pytest -q -p no:cacheprovider test/flower "$@"
