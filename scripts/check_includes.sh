#!/usr/bin/env bash
# Each folder may include only itself, the folders below it and the public headers, so no circle can form.
# docs/architecture.md gives the order.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

engine=(train model data frontends/nntrainer frontends/ini frontends/language frontends/onnx runtime schedule passes params formats)
order=(api "${engine[@]/#/nntrainer-c/}" layers graph tensor memory base)

faults=0
# refuse FOLDER PATTERN: lists the includes under FOLDER that name a path starting with PATTERN.
refuse() {
  if grep -rnE --include='*.[ch]' "^\s*#\s*include\s*[\"<](\.\./|($2)/)" "$1"; then faults=1; fi
}

above='Applications|test|benchmarks|docs'
for folder in "${order[@]}"; do
  refuse "$folder" "$above"
  above+="|$folder"
done
refuse Applications "$above"
refuse api/include "$above"

# The bindings are built on the public API alone. base/ lends them plumbing, such as regions and text.
for folder in ml jni; do
  if grep -rnE --include='*.[ch]' "^\s*#\s*include\s*[\"<](api|nntrainer-c|layers|graph|tensor|memory)/" "api/$folder" |
    grep -vE "include\s*\"api/$folder/"; then faults=1; fi
done

# Nothing below the front ends knows the layers of INI files.
for folder in runtime schedule passes params formats; do refuse "nntrainer-c/$folder" layers; done

for folder in nntrainer-c/*/ nntrainer-c/frontends/*/; do
  [[ $folder != nntrainer-c/frontends/ ]] || continue
  [[ " ${order[*]} " == *" ${folder%/} "* ]] || { echo "$folder has no place in the order" && faults=1; }
done

((faults == 0)) || { echo "The lines above go against the folder order." >&2 && exit 1; }
