#!/usr/bin/env bash
# wrap_sources.sh [--substitute]: fills meson's cache of the wraps' archives from Debian's source packages, for a machine
# that reaches only Debian. Each wrap gives its archive the name that Debian does, and meson checks the hash.
#
# A release that is newer than Debian 13's comes from Debian 14, still in testing, which drops it in time. With
# --substitute, such a wrap is then rewritten for Debian 13's release, which lacks the fixes and serves only for tests.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../subprojects"
mkdir -p packagecache

archive_of() { sed -n 's/^source_filename = //p' "$1"; }

wraps=()
for wrap in *.wrap; do [[ -f packagecache/$(archive_of "$wrap") ]] || wraps+=("$wrap"); done
((${#wraps[@]})) || exit 0

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial"
printf 'deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian %s main\n' \
  trixie forky >"$state/sources.list"
options=(-qq -o APT::Sandbox::User="$(id -un)" -o Dir::Etc::SourceList="$state/sources.list"
  -o Dir::Etc::SourceParts=- -o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state")
apt-get "${options[@]}" update || true # Debian 13 may do by itself.

# download FOLDER PACKAGE
download() { (cd "$1" && apt-get "${options[@]}" source --only-source --download-only --tar-only "$2"); }

# version_with ARCHIVE: a version of the package that has it.
version_with() {
  apt-cache "${options[@]}" showsrc --only-source "${1%%_*}" |
    awk -v archive="$1" '$1 == "Version:" { version = $2 } $3 == archive && !found++ { print version }'
}

# substitute WRAP PACKAGE
substitute() {
  local folder archive
  folder=$(mktemp -d -p "$state")
  download "$folder" "$2/trixie"
  archive=$(cd "$folder" && echo *.orig.tar.?z)
  echo "Debian no longer has $(archive_of "$1"), so $archive stands in for it. Pin a newer release in $1." >&2
  sed -i -e "s|^source_filename = .*|source_filename = $archive|" \
    -e "s|^source_hash = .*|source_hash = $(sha256sum <"$folder/$archive" | cut -d' ' -f1)|" \
    -e "s|^directory = .*|directory = $(tar tf "$folder/$archive" | sed -n '1s|/.*||p')|" "$1"
  mv "$folder/$archive" packagecache
}

for wrap in "${wraps[@]}"; do
  archive=$(archive_of "$wrap")
  version=$(version_with "$archive")
  if [[ $version ]] && download packagecache "${archive%%_*}=$version"; then continue; fi
  if [[ ${1-} != --substitute ]]; then
    echo "Debian does not have $archive; download it from the source_url of $wrap into subprojects/packagecache." >&2
    exit 1
  fi
  substitute "$wrap" "${archive%%_*}"
done
