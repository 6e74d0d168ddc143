#!/usr/bin/env bash
# package_android.sh [MESON OPTIONS]: makes build-android/nntrainer-c.aar. See docs/android.md.
set -eo pipefail
ndk=${ANDROID_NDK_HOME:-$ANDROID_NDK_ROOT}
toolchains=("$ndk"/toolchains/llvm/prebuilt/*)
if [[ ! -d ${toolchains[0]}/bin ]]; then
  echo "Set ANDROID_NDK_HOME to the NDK's folder, the one that holds toolchains/llvm. It is '$ndk'." >&2
  exit 1
fi
toolchain=$(cd "${toolchains[0]}" && pwd)

cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/mobile.sh
need_for_package "$@"
need default-jdk-headless

aar=build-android/nntrainer-c.aar contents=build-android/aar classes=build-android/classes
rm -rf $aar $contents $classes
mkdir -p $contents $classes

for abi_and_file in arm64-v8a:arm64 armeabi-v7a:armv7 x86_64:x86_64; do
  abi=${abi_and_file%:*} folder=build-android/${abi_and_file%:*}
  printf "[constants]\ntoolchain = '%s'\n" "$toolchain" >"$folder.ini"
  configure_exactly "$folder" --cross-file cross/android-arm64.ini --cross-file "cross/android-${abi_and_file#*:}.ini" \
    --cross-file "$folder.ini" -Djava=true "$@"
  build "$folder" libnntrainer-c.so api/jni/libnntrainer-c-jni.so
  mkdir -p "$contents/jni/$abi"
  for library in libnntrainer-c.so api/jni/libnntrainer-c-jni.so; do
    "$toolchain/bin/llvm-strip" --strip-unneeded -o "$contents/jni/$abi/${library##*/}" "$folder/$library"
  done
done

javac --release 8 -Xlint:-options -encoding UTF-8 -d $classes api/jni/nntc/*.java
jar cfM $contents/classes.jar -C $classes .
cp api/jni/android/{AndroidManifest.xml,proguard.txt} $contents
: >$contents/R.txt
copy_licenses "$folder" $contents/licenses
jar cfM $aar -C $contents .
echo "Made $aar"
