#!/usr/bin/env bash
# Fills meson's cache of the wraps' archives from Debian 13's source packages, for a machine that reaches only Debian.
# Each wrap gives its archive the name that Debian does, and meson checks the hash.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../subprojects"
mkdir -p packagecache

packages=()
for archive in $(sed -n 's/^source_filename = //p' ./*.wrap); do
  [[ -f packagecache/$archive ]] || packages+=("${archive%%_*}")
done
((${#packages[@]})) || exit 0

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial"
echo 'deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main' \
  >"$state/sources.list"
apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Etc::SourceList="$state/sources.list"
  -o Dir::Etc::SourceParts=- -o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state")
"${apt[@]}" update
cd packagecache
"${apt[@]}" source --download-only --tar-only "${packages[@]}"
