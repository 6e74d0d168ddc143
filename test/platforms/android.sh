# The AAR, and through its x86-64 library the wraps. Part of scripts/check_platforms.sh.

make_aar() {
  local bin=$kept/ndk/toolchains/llvm/prebuilt/linux-x86_64/bin target
  mkdir -p "$bin"
  for target in {aarch64,x86_64}-linux-android armv7a-linux-androideabi; do
    ln -sf "$tests/ndk_clang" "$bin/${target}28-clang"
  done
  ln -sf "$(llvm-config --bindir)"/llvm-{ar,strip} "$bin"
  ANDROID_NDK_HOME=$kept/ndk ./run android "${unoptimized[@]}"
  mkdir "$work/aar"
  (cd "$work/aar" && jar xf "$kept/tree/build-android/nntrainer-c.aar")
}

aar_is_complete() {
  ls "$work"/aar/{AndroidManifest.xml,R.txt,proguard.txt}
  python3 -c 'import sys, xml.dom.minidom as dom; dom.parse(sys.argv[1])' "$work/aar/AndroidManifest.xml"
  javap -v -cp "$work/aar/classes.jar" nntc.Model | grep 'major version: 52'
  for wrap in subprojects/*.wrap; do ls "$work/aar/licenses/$(basename "$wrap" .wrap)"*; done
}

# libraries_suit ABI MACHINE UNWIND_SECTION
libraries_suit() {
  local library
  for library in "$work/aar/jni/$1"/libnntrainer-c{,-jni}.so; do
    LC_ALL=C readelf -hlSdW "$library" >"$work/elf"
    grep "Machine:.*$2" "$work/elf"
    grep -F "soname: [${library##*/}]" "$work/elf"
    grep -F " $3 " "$work/elf"
    diff <(echo 0x4000) <(awk '$1 == "LOAD" { print $NF }' "$work/elf" | sort -u)
    diff /dev/null <(grep NEEDED "$work/elf" | grep -vE '\[(ld-linux|lib(c|m|dl|gcc_s|nntrainer-c)\.so)')
    diff /dev/null <(llvm-nm -D --defined-only -j "$library" | grep -vE '^(nntc_|ml_|JNI_OnLoad$)')
  done
}

# Past the loader's search for libraries, no call names a path or makes a file.
trains_without_files() {
  local libraries=$work/aar/jni/x86_64
  llvm-nm build-android/x86_64/libnntrainer-c.so | grep iniparser_load_file
  "${CC:-cc}" -Iapi/include Applications/Embedding/embed.c -o "$work/embed" -L"$libraries" -lnntrainer-c
  env -i LD_LIBRARY_PATH="$libraries" "$(command -v strace)" \
    -fqq -o "$work/calls" -e trace=%file,memfd_create "$work/embed"
  grep -F /libnntrainer-c.so "$work/calls"
  diff /dev/null <(grep -vE "execve|\"\"|\.so|\"$libraries" "$work/calls")
}

wraps_read_as_debian_does() {
  build build-android/x86_64 nntc
  trains_as_host "$tests/images.ini" build-android/x86_64/nntc
  trains_as_host "$tests/text.ini" build-android/x86_64/nntc
}

# Debian 12's ProGuard cannot read the JDK's own classes. Without them it shrinks and renames, but cannot optimize
# or write the stack maps that the JVM's verifier needs. Android has no use for those.
shrunk_app_runs() {
  local libraries=$work/aar/jni/x86_64
  javac --release 8 -Xlint:-options -cp "$work/aar/classes.jar" -d "$work/app" "$tests/App.java"
  proguard -injars "$work/app:$work/aar/classes.jar" -outjars "$work/app.jar" -include "$work/aar/proguard.txt" \
    -keep 'class App { public static void main(java.lang.String[]); }' -dontwarn -dontnote -dontoptimize -dontpreverify
  diff /dev/null <(jar tf "$work/app.jar" | grep -F nntc/Model.class)
  LD_LIBRARY_PATH=$libraries java -Xverify:none -Xcheck:jni -Djava.library.path="$libraries" -cp "$work/app.jar" App
}

check_android() {
  JDK=$(dirname "$(dirname "$(realpath "$(command -v javac)")")") && export JDK
  test_case 'android: without an NDK, it says what to set' \
    fails_saying ANDROID_NDK_HOME env -u ANDROID_NDK_HOME -u ANDROID_NDK_ROOT ./run android
  test_case 'android: an AAR builds from the wraps' make_aar
  [[ -d $work/aar ]] || return 0
  test_case 'android: the AAR has its manifest, classes, rules and licenses' aar_is_complete
  test_case 'android: the arm64 libraries stand alone' libraries_suit arm64-v8a AArch64 .eh_frame_hdr
  test_case 'android: the armv7 libraries stand alone' libraries_suit armeabi-v7a ARM .ARM.exidx
  test_case 'android: the x86-64 libraries stand alone' libraries_suit x86_64 X86-64 .eh_frame_hdr
  test_case 'android: a model in buffers trains with no file opened' trains_without_files
  test_case "android: the wraps read files as Debian's libraries do" wraps_read_as_debian_does
  test_case 'android: an app runs after ProGuard has shrunk and renamed it' shrunk_app_runs
}
