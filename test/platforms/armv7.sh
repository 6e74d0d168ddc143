# 32-bit Arm, optimized, and beside NNStreamer as on Tizen. Part of scripts/check_platforms.sh.

armv7_root=$kept/armhf

# on_armv7 CPU PROGRAM...
on_armv7() {
  qemu-arm -cpu "$1" -L /usr/arm-linux-gnueabihf \
    -E "LD_LIBRARY_PATH=/usr/arm-linux-gnueabihf/lib:$armv7_root/usr/lib/arm-linux-gnueabihf" "${@:2}"
}

build_armv7() {
  local libraries=$armv7_root/usr/lib/arm-linux-gnueabihf
  [[ -f $armv7_root/sysroot.ini ]] || scripts/arm_sysroot.sh "$armv7_root" armhf
  arm-linux-gnueabihf-gcc -shared -fPIC -Iapi/include "$tests/nnstreamer.c" -Wl,-soname,libcapi-ml-common.so \
    -o "$libraries/libcapi-ml-common.so"
  printf 'Name: capi-ml-common\nDescription: A stand-in\nVersion: 1\nLibs: -lcapi-ml-common\n' \
    >"$libraries/pkgconfig/capi-ml-common.pc"
  configure build-armv7 --cross-file cross/armv7-linux.ini --cross-file "$armv7_root/sysroot.ini" -Dwerror=true \
    -Dtests=enabled -D{onnx,text,unicode,png,jpeg}=disabled
  build build-armv7 nntc test/tensor_test test/arm/chosen_tables test/platforms/beside_nnstreamer
}

# picks_on_armv7 CPU EXPECTED
picks_on_armv7() { diff <(echo "$2 flushed") <(on_armv7 "$1" build-armv7/test/arm/chosen_tables); }

# It compares the logits, since a final softmax runs in floats, and Armv7's NEON has no fused multiply-add.
integers_match_on_armv7() {
  local case=test/api/pytorch/residual
  local model=("$case/model.ini" --set classifier.activation=none --set Model.loss=mse)
  local predict=(predict "${model[@]}" --load "$work/integer.safetensors" --input $case/image.npy --output)
  "$checkout/build/nntc" quantize "${model[@]}" --load $case/start.safetensors --save "$work/integer.safetensors" \
    --dtype qint8 --activations qint8 --no-eval
  "$checkout/build/nntc" "${predict[@]}" "$work/host.npy"
  on_armv7 cortex-a9 build-armv7/nntc "${predict[@]}" "$work/arm.npy"
  cmp "$work/host.npy" "$work/arm.npy"
}

# threads_started CAPACITY: where the first core has the capacity 1024 and the others this. QEMU looks for /sys under -L.
threads_started() {
  local root=$work/root-$1 cpu capacity=1024
  mkdir "$root" && ln -s /usr/arm-linux-gnueabihf/lib "$root"
  for cpu in $(python3 -c 'import os; print(*os.sched_getaffinity(0))'); do
    mkdir -p "$root/sys/devices/system/cpu/cpu$cpu"
    echo $capacity >"$root/sys/devices/system/cpu/cpu$cpu/cpu_capacity"
    capacity=$1
  done
  on_armv7 cortex-a9 -L "$root" -strace build-armv7/nntc train test/api/pytorch/residual/model.ini --steps 1 \
    >"$root/calls" 2>&1 || return
  grep -c ' clone' "$root/calls" || true
}

leaves_little_cores_idle() {
  local alike little
  alike=$(threads_started 1024)
  little=$(threads_started 300)
  ((little == 0 && (alike > 0 || $(nproc) == 1)))
}

leaves_ml_tensors_to_nnstreamer() {
  diff /dev/null <(llvm-nm --defined-only build-armv7/libnntrainer-c.a | grep ' ml_tensors_')
  grep '^Requires:.*capi-ml-common' build-armv7/meson-private/nntrainer-c.pc
  on_armv7 cortex-a9 build-armv7/test/platforms/beside_nnstreamer
}

check_armv7() {
  local without_neon=cortex-a15,neon=off
  test_case 'armv7: builds' build_armv7
  test_case 'armv7: a Cortex-A9 picks neon' picks_on_armv7 cortex-a9 'neon neon'
  test_case 'armv7: a CPU without NEON picks the portable kernels' picks_on_armv7 $without_neon 'portable portable'
  test_case 'armv7: trains as the host does' trains_as_host test/arm/model.ini on_armv7 cortex-a9 build-armv7/nntc
  test_case 'armv7: trains without NEON' trains_as_host test/arm/model.ini on_armv7 $without_neon build-armv7/nntc
  test_case "armv7: an integer model gives the host's bits" integers_match_on_armv7
  test_case "armv7: the kernels' tests pass, but for the longest" \
    on_armv7 cortex-a9 build-armv7/test/tensor_test --gtest_filter='-Convolution.*'
  test_case 'armv7: no thread starts for a little core' leaves_little_cores_idle
  test_case "armv7: tensor handles are NNStreamer's where it is installed" leaves_ml_tensors_to_nnstreamer
}
