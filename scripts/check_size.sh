#!/usr/bin/env bash
# check_size.sh LIBRARY: fails if the shared library, once stripped, is larger than promised for its CPU.
set -euo pipefail
if LC_ALL=C readelf -h "$1" | grep AArch64 >/dev/null; then
  limit=$((1792 * 1024)) strip=aarch64-linux-gnu-strip
else
  limit=$((2048 * 1024)) strip=strip
fi
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
$strip -o "$stripped" "$1"
bytes=$(wc -c <"$stripped")
echo "$1 takes $((bytes / 1024)) of $((limit / 1024)) KiB"
((bytes <= limit))
