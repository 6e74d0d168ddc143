#!/usr/bin/env bash
# Takes this working tree as users would, by git and by archive, installs it elsewhere, and uses what was installed.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/setup.sh
need "${BUILD_PACKAGES[@]}" g++ git default-jdk-headless python3-venv || exit

checkout=$PWD example=$PWD/Applications/Embedding/embed.c work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
quickly=(--buildtype=plain --libdir=lib -Dc_args=-O0)

# A repository of its own, so that changes count before they are committed.
publish() {
  git init -q origin
  git -C "$checkout" ls-files --cached --others --exclude-standard -z |
    tar -C "$checkout" --null --ignore-failed-read -T - -c | tar -C origin -x
  git -C origin add -A
  git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm 'The working tree'
}

install_from_archive() {
  meson setup origin/build origin -Dtests=disabled
  meson dist -C origin/build --no-tests --formats gztar
  mkdir archive
  tar -C archive --strip-components=1 -xf origin/build/meson-dist/*.tar.gz
  meson setup archive/build archive "${quickly[@]}" --prefix="$work/full" -Dtests=disabled \
    -Dpng=enabled -Djpeg=enabled -Daudio=enabled -Djava=true -Dwerror=true
  meson install -C archive/build
  rm -r archive
}

# The clone is an application's subproject, with all that is optional left out.
install_from_clone() {
  mkdir -p application/subprojects
  cp "$checkout/test/packaging/meson.build" "$example" application
  printf '[wrap-git]\nurl = file://%s\nrevision = head\n' "$work/origin" >application/subprojects/nntrainer-c.wrap
  meson setup application/build application "${quickly[@]}" --prefix="$work/minimal" --force-fallback-for=nntrainer-c \
    -Dnntrainer-c:{blas,png,jpeg,audio}=disabled
  meson install -C application/build
  in_empty_folder "$work/application/build/embed"
  rm -rf application
}

in_empty_folder() (cd "$(mktemp -d -p "$work")" && "$@")
flags() { PKG_CONFIG_PATH=$work/$1/lib/pkgconfig pkg-config "${@:2}" nntrainer-c; }
exports() { nm -D --defined-only --format=just-symbols "$@"; }

command_trains() {
  "$1/bin/nntc" train "$checkout/test/arm/model.ini" --save "$1.safetensors" --json | grep '"steps": 12'
  "$1/bin/nntc" inspect "$1.safetensors"
}

example_trains() {
  "${CC:-cc}" -std=c11 "$example" -o embed $(flags "$1" --cflags --libs) -Wl,-rpath,"$work/$1/lib"
  readelf -d embed | grep -F '[libnntrainer-c.so.0]'
  in_empty_folder "$work/embed"
}

example_trains_statically() {
  "${CC:-cc}" -std=c11 "$example" -o embed \
    $(flags "$1" --static --cflags --libs | sed 's/-lnntrainer-c/-l:libnntrainer-c.a/')
  in_empty_folder "$work/embed"
}

headers_stand_alone() {
  diff -r "$checkout/api/include" full/include
  local strictly=(-Wall -Wextra -Wpedantic -Werror -fsyntax-only -Ifull/include)
  for header in $(find full/include -name '*.h'); do
    "${CC:-cc}" -std=c11 "${strictly[@]}" -include "$header" -x c - <<<'int main(void);'
    "${CXX:-c++}" -std=c++11 "${strictly[@]}" -include "$header" -x c++ - <<<'int main();'
  done
}

# A C++ program can name each export only if a public header declares it, and link only if that is as C.
exports_are_the_public_functions() {
  diff /dev/null <(exports full/lib/libnntrainer-c.so | grep -vE '^(nntc|ml)_')
  diff <(echo JNI_OnLoad) <(exports full/lib/libnntrainer-c-jni.so)
  {
    find full/include -name '*.h' -printf '#include <%P>\n'
    exports full/lib/libnntrainer-c.so | sed 's/.*/auto *address_of_& = \&&;/'
    echo 'int main() {}'
  } | "${CXX:-c++}" -x c++ - -o exports $(flags full --cflags --libs)
  diff <(exports full/lib/libnntrainer-c.so | sort) \
    <(find full/include -name '*.h' -exec cat {} + | grep -zoP '\n[A-Z_]+_API [^(;]*?\K\w+(?=\()' | tr '\0' '\n' | sort)
}

manual_has_every_option() {
  local options
  options=$(grep -oP '\] = \{"\K--[a-z-]+' "$checkout/Applications/nntc/options.c")
  for option in $options; do grep -F -e "\\fB\\&${option//-/\\-}" full/share/man/man1/nntc.1; done
}

minimal_has_nothing_optional() {
  diff /dev/null <(grep -aoE 'lib(openblas|png[0-9]*|jpeg|sndfile)\.so' minimal/lib/libnntrainer-c.so)
}

# The wheel is built from the sdist, so that one build checks both.
install_wheel() {
  python3 -m venv venv
  venv/bin/pip install -q build pytest
  venv/bin/python -m build origin -o dist -Csetup-args=-Dbuildtype=plain -Csetup-args=-Dc_args=-O0
  venv/bin/pip install -q dist/nntc-*-py3-none-*.whl
}

wheel_has_only_the_package_and_the_command() {
  diff <(venv/bin/pip show --files nntc | sed -n 's/^  //p' | grep -vE '\.dist-info/|__pycache__' | sort) \
    <({ printf '%s\n' ../../../bin/nntc nntc/libnntrainer-c.so && git -C origin/api/python ls-files nntc; } | sort)
}

missing_libraries_are_named() {
  PKG_CONFIG_LIBDIR=$work/none meson setup build-bare origin -Dpython=true >bare.log || true
  grep 'apt install.* libjansson-dev' bare.log
}

test_case 'packaging: the tree can be published' publish
test_case 'packaging: a dist archive installs' install_from_archive
test_case 'packaging: a clone serves as a subproject, and installs' install_from_clone
for prefix in full minimal; do
  test_case "packaging: the $prefix command trains" command_trains $prefix
  test_case "packaging: the example trains on the $prefix shared library" example_trains $prefix
  test_case "packaging: the example trains on the $prefix static library" example_trains_statically $prefix
done
test_case 'packaging: each header compiles alone, as C and as C++' headers_stand_alone
test_case 'packaging: the exports are the public functions' exports_are_the_public_functions
test_case 'packaging: the man page has every option' manual_has_every_option
test_case 'packaging: the minimal library needs nothing optional' minimal_has_nothing_optional
test_case 'packaging: an sdist builds a wheel, which installs' install_wheel
test_case 'packaging: the wheel has only the package and the command' wheel_has_only_the_package_and_the_command
test_case "packaging: the wheel's command trains" command_trains venv
test_case "packaging: the wheel passes Python's tests" venv/bin/pytest -q origin/test/python
test_case 'packaging: a build for Python names the missing libraries' missing_libraries_are_named
"$checkout/scripts/check_java.sh" full && ((failed_cases == 0))
