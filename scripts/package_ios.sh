#!/usr/bin/env bash
# package_ios.sh [MESON OPTIONS]: makes the Swift package build-ios/nntc, around an XCFramework. See docs/ios.md.
# The framework is dynamic, so that its dependencies stay private and it can carry its privacy manifest.
set -eo pipefail
if ! xcrun --sdk iphoneos --show-sdk-path >/dev/null 2>&1; then
  echo "This needs a Mac with Xcode and its iOS platform: 'xcrun --sdk iphoneos --show-sdk-path' fails." >&2
  exit 1
fi

cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/mobile.sh
need_for_package "$@"

package=build-ios/nntc
version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" meson.build | sed 1q)
rm -rf $package

# make_framework SLICE PLATFORM MESON_OPTIONS...
make_framework() {
  local folder=build-ios/$1 framework=$package/nntc.xcframework/$1/nntc.framework
  configure_exactly "$folder" --cross-file cross/ios-arm64.ini "${@:3}"
  build "$folder" libnntrainer-c.0.dylib
  mkdir -p "$framework"/{Headers,Modules}
  cp "$folder/libnntrainer-c.0.dylib" "$framework/nntc"
  xcrun install_name_tool -id @rpath/nntc.framework/nntc "$framework/nntc"
  xcrun strip -x "$framework/nntc"
  cp api/include/nntc/*.h "$framework/Headers"
  cp api/apple/module.modulemap "$framework/Modules"
  cp api/apple/PrivacyInfo.xcprivacy "$framework"
  sed -e "s/@VERSION@/$version/" -e "s/@PLATFORM@/$2/" api/apple/framework.plist >"$framework/Info.plist"
}

make_framework ios-arm64 iPhoneOS "$@"
make_framework ios-arm64-simulator iPhoneSimulator --cross-file cross/ios-simulator.ini "$@"
cp api/apple/xcframework.plist $package/nntc.xcframework/Info.plist
cp api/apple/Package.swift $package
copy_licenses build-ios/ios-arm64 $package/licenses
echo "Made $package"
