#!/usr/bin/env bash
# Each folder may include only itself, the folders below it and the public headers. See docs/architecture.md.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

faults=0
# refuse FOLDER PATTERN: lists the includes under FOLDER that name a path starting with PATTERN.
refuse() {
  if grep -rnE --include='*.[ch]' "^\s*#\s*include\s*[\"<](\.\./|($2)/)" "$1"; then faults=1; fi
}

above='Applications|test|benchmarks|docs'
for folder in api nntrainer-c layers tensor memory base; do
  refuse "$folder" "$above"
  above+="|$folder"
done
refuse Applications "$above"
refuse api/include "$above"

((faults == 0)) || { echo "The includes above go against the folder order." >&2 && exit 1; }
