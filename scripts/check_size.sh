#!/usr/bin/env bash
# check_size.sh [--minimal] LIBRARY: fails if the shared library, once stripped, is larger than promised for its CPU.
# --minimal is for a 64-bit Arm build with every option off.
set -euo pipefail
if [[ $1 == --minimal ]]; then
  shift
  limit=$((900 * 1024)) strip=aarch64-linux-gnu-strip
elif LC_ALL=C readelf -h "$1" | grep AArch64 >/dev/null; then
  limit=$((1500 * 1024)) strip=aarch64-linux-gnu-strip
else
  limit=$((2048 * 1024)) strip=strip
fi
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
$strip -o "$stripped" "$1"
bytes=$(wc -c <"$stripped")
echo "$1 takes $((bytes / 1024)) of $((limit / 1024)) KiB"
((bytes <= limit))
