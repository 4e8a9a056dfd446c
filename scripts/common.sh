# shellcheck shell=bash
# What the scripts share: installing packages, and building with CMake.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# Debian's names. In `a|b` either will do, and the first is installed.
build_packages=(
  g++ cmake ninja-build 'pkgconf|pkg-config' ca-certificates
  libhwy-dev libfmt-dev nlohmann-json3-dev libyaml-cpp-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev'
  libssl-dev libpcre2-dev libutf8proc-dev libsentencepiece-dev libprotozero-dev liblzma-dev zlib1g-dev
  libsqlite3-dev libcli11-dev
)
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev)

is_installed() {
  local choices
  IFS='|' read -ra choices <<<"$1"
  [[ $(dpkg-query --show --showformat='<${db:Status-Status}>' "${choices[@]}" 2>/dev/null) == *'<installed>'* ]]
}

install_missing() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt. If the build fails, install your system's equivalents of:" >&2
    echo "  ${*%%|*}" >&2
    return
  fi

  local package missing=() as_root=()
  for package in "$@"; do
    is_installed "$package" || missing+=("${package%%|*}")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing, and there is no sudo. As root, run:" >&2
      echo "  apt-get update && apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  # One broken source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get -qq update >&2 || echo "apt-get update failed; trying the lists at hand" >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends "${missing[@]}" >&2
}

install_for_build() { install_missing "${build_packages[@]}"; }

# install_for_tests [PACKAGE...]
install_for_tests() { install_missing "${build_packages[@]}" "${test_packages[@]}" "$@"; }

# configure FOLDER [CMAKE_OPTION...]: a release build with one translation unit for each source folder.
configure() {
  local folder=$1 launcher=
  shift
  # CMake refuses a cache from another generator, or from before the checkout was moved.
  local cache=$folder/CMakeCache.txt
  if [[ -f $cache ]] && ! { grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$cache" &&
    grep -qxF 'CMAKE_GENERATOR:INTERNAL=Ninja' "$cache"; }; then
    rm -r -- "$cache" "$folder/CMakeFiles"
  fi
  if command -v ccache >/dev/null; then launcher=ccache; fi
  cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" \
    -DSTRIDEWISE_TESTS=ON -DSTRIDEWISE_BENCHMARKS=OFF -DSTRIDEWISE_WERROR=OFF -DSTRIDEWISE_SANITIZE= "$@"
}

# compile FOLDER TARGET
compile() { cmake --build "$1" --parallel "$jobs" --target "$2"; }
