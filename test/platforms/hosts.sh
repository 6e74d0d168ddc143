# `./run` and OpenBLAS on systems other than Debian. Part of scripts/check_platforms.sh.

# elsewhere COMMAND...: with no apt, no .pc files and no Fashion-MNIST, and with the checkout's command already built.
elsewhere() {
  local root=$work/elsewhere tool
  if [[ ! -d $root ]]; then
    mkdir -p "$root"/{bin,build,scripts}
    cp -r run Applications "$root"
    sed 's|/usr/share/datasets|/nowhere|' scripts/setup.sh >"$root/scripts/setup.sh"
    for tool in bash cc dirname pkg-config; do ln -s "$(command -v $tool)" "$root/bin"; done
    for tool in meson ninja; do ln -s /bin/true "$root/bin/$tool"; done
    ln -s "$checkout/build/nntc" "$root/build"
    touch "$root/build/build.ninja"
  fi
  (cd "$root" && PATH=$root/bin PKG_CONFIG_LIBDIR=/nowhere BASH_COMPAT=32 "$@")
}

demo_takes_a_folder() {
  local folder="$work/my data" set
  mkdir "$folder"
  for set in train t10k; do # Two black images of class 0.
    { printf '\0\0\10\3\0\0\0\2\0\0\0\34\0\0\0\34' && head -c 1568 /dev/zero; } |
      gzip >"$folder/$set-images-idx3-ubyte.gz"
    printf '\0\0\10\1\0\0\0\2\0\0' | gzip >"$folder/$set-labels-idx1-ubyte.gz"
  done
  FASHION_MNIST=$folder elsewhere ./run demo --json | grep '"samples": 2\b'
}

# Bash 3.2 is not to be had, and no setting imitates it, so this looks for what it lacks or takes otherwise.
keeps_to_bash_3() {
  local later='set -[a-z]*u|mapfile|readarray|coproc|(declare|local) -[a-z]*[Agnlu]|\[\[ -v|\|&|&>>|;;?&|wait -n'
  later+='|\$\{\w+(,|\^|@[A-Za-z])|\[-[0-9]|globstar|nproc|realpath|readlink -f|sed -i|grep -[a-z]*P'
  diff /dev/null <(grep -vhE '^ *#' run scripts/{setup,mobile,package_android,package_ios}.sh | grep -E "$later")
}

# There libopenblas.so.0 is single-threaded, which the library refuses.
finds_fedoras_openblas() {
  local train=(env LD_LIBRARY_PATH="$work/fedora" NNTC_GEMM=openblas "$checkout/build/nntc" train test/arm/model.ini)
  mkdir "$work/fedora"
  "${CC:-cc}" -shared -o "$work/fedora/libopenblas.so.0" -x c - \
    <<<'void cblas_sgemm(void) {} void openblas_set_num_threads(int n) {} int openblas_get_parallel(void) { return 0; }'
  fails_saying single-threaded "${train[@]}"
  ln -s "$("${CC:-cc}" -print-file-name=libopenblas.so.0)" "$work/fedora/libopenblasp.so.0"
  "${train[@]}"
}

guides_are_short() { (($(wc -l <docs/android.md) <= 40 && $(wc -l <docs/ios.md) <= 40)); }

check_hosts() {
  test_case 'hosts: the guides for Android and iOS fit one screen' guides_are_short
  test_case 'hosts: a build without apt goes on without optional packages' elsewhere ./run build
  test_case 'hosts: the demo says where to get its data' fails_saying zalandoresearch/fashion-mnist elsewhere ./run demo
  test_case 'hosts: the demo takes its data from a folder' demo_takes_a_folder
  test_case "hosts: the scripts keep to macOS's bash and tools" keeps_to_bash_3
  test_case "hosts: Fedora's threaded OpenBLAS is found" finds_fedoras_openblas
}
