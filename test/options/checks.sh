# Builds that leave features out, against the full one in build-arm/. Part of scripts/check_arm.sh.

minimal=build-arm-minimal
mixed=build-arm-mixed
# The options that take files out of the build. -Daudio is off in all of these builds.
options=(bf16 datasets federated integer jpeg layer_check nntrainer onnx png sequence_layers tensor_math text)

# with_library FOLDER PROGRAM...
with_library() { library_folder=$1 on cortex-a76 "${@:2}"; }

exports() { aarch64-linux-gnu-nm -D --defined-only -j "$1/libnntrainer-c.so.0"; }

# app_job FOLDER: runs it on that library, and leaves its files and its output in a folder of the same name.
app_job() {
  local root=$PWD
  mkdir "$work/$1"
  (cd "$work/$1" && with_library "$root/$1" "$root/build-arm/test/options/app_job" "$root/test/options/frames.ini" >output)
}

does_the_job_alike() {
  app_job build-arm
  app_job $minimal
  diff -r "$work/build-arm" "$work/$minimal"
}

# refuses FOLDER OPTION...
refuses() {
  local case=test/api/pytorch/residual integer=$work/refused.safetensors
  [[ -f $integer ]] || build/nntc quantize $case/model.ini --load $case/start.safetensors --save "$integer" \
    --dtype qint8 --activations qint8 --no-eval >/dev/null
  diff <(exports build-arm) <(exports "$1")
  with_library "$1" build-arm/test/options/refusals "$integer" "${@:2}"
}

# A build for each option would take minutes. So this compiles only the files that the full build lacks or that test the
# option's macro, and takes the other objects from there. It links them all, as a static build without --gc-sections may.
works_without() {
  local option settings=() own=() borrowed=() object conditional
  for option in "${options[@]}"; do settings+=("-D$option=$([[ $option == "$1" ]] && echo disabled || echo auto)"); done
  configure $mixed "${cross_files[@]}" -Dtests=disabled -Doptimization=0 -Dwerror=true "${settings[@]}"
  conditional=$(grep -rl --include='*.c' "NNTC_WITH_${1^^}" api base graph layers memory nntrainer-c tensor | tr / _) || true
  for object in $(ninja -C $mixed -t query libnntrainer-c.a | grep '\.o$'); do
    if [[ -f build-arm/$object && $conditional != *"$(basename "$object" .o)"* ]]; then
      borrowed+=("build-arm/$object")
    else
      own+=("$object")
    fi
  done
  build $mixed "${own[@]}"
  mkdir "$work/$1"
  aarch64-linux-gnu-gcc -shared -Wl,--no-undefined,--exclude-libs,ALL -o "$work/$1/libnntrainer-c.so.0" "${borrowed[@]}" "${own[@]/#/$mixed/}" \
    -L"$sysroot/usr/lib/aarch64-linux-gnu" -liniparser -ljansson -lz -lpng -ljpeg -lutf8proc -lpcre2-8 -lprotobuf-nanopb -lm
  refuses "$work/$1" "$1"
}

check_options() {
  local option
  configure $minimal "${cross_files[@]}" -Dauto_features=disabled -Dwerror=true && build $minimal library &&
    build build-arm test/options/app_job test/options/refusals || return
  test_case 'no options: the library is small enough' scripts/check_size.sh --minimal $minimal/libnntrainer-c.so
  test_case "no options: an app's job gives the full build's bits" does_the_job_alike
  test_case 'no options: each feature is refused by name' refuses $minimal "${options[@]}"
  for option in "${options[@]}"; do test_case "-D$option=disabled: it links, and refuses by name" works_without "$option"; done
}
