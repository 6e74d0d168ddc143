# The Swift package, and macOS. Part of scripts/check_platforms.sh.

with_xcrun() { PATH=$tests:$PATH "$@"; }

# The framework's headers compile as a module, which is how Swift imports them.
module_imports() {
  grep -F '"nntc.xcframework"' build-ios/nntc/Package.swift
  clang -target arm64-apple-ios15.0 -nostdlibinc -idirafter "$ZIG/lib/libc/include/any-darwin-any" -x objective-c \
    -fmodules -fmodules-cache-path="$work/modules" -Fbuild-ios/nntc/nntc.xcframework/ios-arm64 \
    -fsyntax-only - <<<'@import nntc; int main(void) { return !nntc_version(); }'
}

# With every optional dependency left out.
links_for_macos() {
  with_xcrun configure build-macos --cross-file cross/ios-arm64.ini --cross-file "$tests/macos.ini" "${unoptimized[@]}"
  with_xcrun build build-macos libnntrainer-c.0.dylib nntc
  llvm-objdump --macho --private-headers build-macos/{libnntrainer-c.0.dylib,nntc} | grep -c 'platform macos' | grep 2
}

install_zig() {
  python3 -m venv "$kept/venv"
  "$kept/venv/bin/pip" install -q ziglang==0.17.1
}

check_apple() {
  compgen -G "$kept/venv/lib/*/site-packages/ziglang" >/dev/null || test_case 'apple: zig installs' install_zig
  ZIG=$(echo "$kept"/venv/lib/*/site-packages/ziglang)
  export ZIG ZIG_GLOBAL_CACHE_DIR=$kept/zig ZIG_LOCAL_CACHE_DIR=$kept/zig
  test_case 'apple: without Xcode, it says so' fails_saying Xcode ./run ios
  test_case 'apple: a Swift package builds from the wraps' with_xcrun ./run ios "${unoptimized[@]}"
  [[ -f build-ios/nntc/Package.swift ]] || return 0
  test_case 'apple: the frameworks match their property lists and privacy manifest' \
    python3 "$tests/check_framework.py" build-ios/nntc/nntc.xcframework "$ZIG/lib/libc/darwin/libSystem.tbd"
  test_case 'apple: the framework imports as a module' module_imports
  test_case 'apple: the library and the command link for macOS' links_for_macos
}
