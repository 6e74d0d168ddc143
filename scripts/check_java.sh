#!/usr/bin/env bash
# Tests the Java binding and its example as they are installed under a prefix, with the libraries in its lib folder.
set -uo pipefail
prefix=$(realpath "${1:?usage: scripts/check_java.sh PREFIX}") || exit
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/setup.sh
need default-jdk-headless || exit

checkout=$PWD jar=$prefix/share/java/nntrainer-c.jar work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

# A small network stands in for MobileNetV2.
export_model() {
  cp "$checkout"/test/python/recorded/tiny_convolution/train.onnx* "$checkout/Applications/BackgroundJob/classifier.ini" .
  "$prefix/bin/nntc" export classifier.ini --set base.backbone=train.onnx --set Optimizer.learning_rate=0.1 \
    --output classifier.safetensors
  rm train.onnx* classifier.ini
}

compile_tests() {
  javac -Xlint:all,-try -Werror -cp "$jar" -d classes "$checkout"/test/jni/{,android/os/}*.java \
    "$checkout"/Applications/BackgroundJob/*.java
}

# run_tests LIBRARY_FOLDER CLASS...: the tests report their own cases. The JVM only prints what -Xcheck:jni finds.
run_tests() {
  local status=0
  java -Xcheck:jni --add-opens java.base/java.io=ALL-UNNAMED -Djava.library.path="$1" -Dcheckout="$checkout" \
    -cp "$jar:$work/classes" AllTests "${@:2}" >java.log 2>&1 || status=1
  cat java.log
  ((status == 0)) && ! grep -q WARNING java.log
}

android_uses_its_sdk_for_descriptors() {
  local jdk
  jdk=$(dirname "$(dirname "$(realpath "$(command -v javac)")")")
  mkdir android && cd android
  "${CC:-cc}" -shared -fPIC -D__ANDROID__ "$checkout"/api/jni/*.c -o libnntrainer-c-jni.so -I"$checkout" \
    -I"$prefix/include" -I"$jdk"/include{,/linux} -L"$prefix/lib" -lnntrainer-c -Wl,-rpath,"$prefix/lib"
  run_tests "$PWD" ModelTest
  grep 'detached a descriptor' java.log
}

test_case 'java: all that C has is in Java, or has a reason' python3 "$checkout/test/jni/check_counterparts.py"
test_case "java: the example's model is exported" export_model
test_case 'java: the tests and the example compile' compile_tests
test_case "java: Android's build reaches descriptors through its SDK" android_uses_its_sdk_for_descriptors
run_tests "$prefix/lib" $(basename -s .java "$checkout"/test/jni/*Test.java) && ((failed_cases == 0))
