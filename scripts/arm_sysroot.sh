#!/usr/bin/env bash
# arm_sysroot.sh FOLDER [arm64|armhf]: unpacks Debian's Arm builds of our dependencies there, and writes
# FOLDER/sysroot.ini to go after the cross file. Installing them instead could upgrade this machine's own C library.
set -euo pipefail
architecture=${2:-arm64}
mkdir -p "${1:?Usage: arm_sysroot.sh FOLDER [arm64|armhf]}"/apt/{lists/partial,packages}
cd "$1"

apt=(apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
  -o APT::Sandbox::User="$(id -un)" -o Dir::State="$PWD/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/apt")
"${apt[@]}" update || true # One broken source need not stop the others.

# Patterns, since the numbers in the names change between releases.
libraries=(libiniparser libjansson zlib1g libpng libjpeg62-turbo libutf8proc libpcre2 libnanopb libgtest libgmock)
for library in "${libraries[@]}"; do patterns+=("?name(\"^$library(-dev|[0-9-]*(t64)?)$\") ?version(.)"); done
(cd apt/packages && "${apt[@]}" download "${patterns[@]}")
for package in apt/packages/*.deb; do dpkg-deb -x "$package" .; done
rm -r apt

# Debian 12 keeps some libraries in /lib, and links to them by absolute paths.
if [[ -d lib ]]; then cp -a lib usr && rm -r lib; fi
find usr/lib/*-linux-* -maxdepth 1 -lname '/*' | while read -r link; do ln -sf "$(basename "$(readlink "$link")")" "$link"; done

printf "[constants]\nsysroot = '%s'\n" "$PWD" >sysroot.ini
