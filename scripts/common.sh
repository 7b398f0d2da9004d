# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
build_folder=build
python_tools=build/python-tools/bin
python_tests=build/python-tests/bin

# Installs those of the Debian packages that are missing. Elsewhere it does nothing, and CMake
# fetches the libraries that it cannot find.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local missing=() package
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing Debian packages: ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  if ! { "${apt[@]}" update && "${apt[@]}" install --no-install-recommends "${missing[@]}"; }; then
    echo "Could not install them; going on with what is here." >&2
  fi
}

install_python_tools() {
  local packages=(matplotlib==3.11.2 mypy==1.11.2 ruff==0.6.9) stamp=$python_tools/installed
  [[ -e $stamp && $(<$stamp) == "${packages[*]}" ]] && return
  install_packages python3 python3-venv
  echo "Installing from PyPI into ${python_tools%/*}: ${packages[*]}"
  python3 -m venv "${python_tools%/*}"
  $python_tools/pip install --quiet --disable-pip-version-check "${packages[@]}"
  echo "${packages[*]}" >$stamp
}

# The Python that the module is built for and tested with, and the frameworks. PyTorch for the CPU
# comes from conda-forge where there is micromamba, since PyPI has only the build for CUDA, which is
# gigabytes. The tests of a framework that cannot be installed report themselves skipped.
install_python_test_tools() {
  local tools=(hypothesis==6.179.0 ml_dtypes==0.7.0 nanobind==3.1.0 'numpy>=2.1' pytest==9.2.0)
  local frameworks=(jax torch 'accelerate torchao transformers' 'compressed-tensors peft')
  local stamp=$python_tests/installed wanted="${tools[*]} ${frameworks[*]}" prefix=$PWD/${python_tests%/*}
  [[ -e $stamp && $(<$stamp) == "$wanted" ]] && return
  if [[ ! -e $python_tests/pip ]]; then
    echo "Installing Python and PyTorch from conda-forge into ${python_tests%/*}"
    if ! micromamba create --yes --quiet --prefix "$prefix" --override-channels \
      --channel conda-forge python=3.12 pip pytorch-cpu 'libblas=*=*openblas' numpy; then
      echo "Could not install them with micromamba; using the system's Python." >&2
      rm -rf "$prefix"
      install_packages python3 python3-dev python3-venv
      python3 -m venv "$prefix"
    fi
  fi
  local install=("$python_tests/pip" install --quiet --disable-pip-version-check --no-compile)
  echo "Installing from PyPI into ${python_tests%/*}: $wanted"
  "${install[@]}" "${tools[@]}"
  local names
  for names in "${frameworks[@]}"; do
    # shellcheck disable=SC2086
    "${install[@]}" $names || echo "Could not install $names; their tests will be skipped." >&2
  done
  echo "$wanted" >$stamp
}

# Arguments go to CMake.
configure() {
  install_packages cmake g++ ninja-build libboost-context-dev libcli11-dev libeigen3-dev \
    libfmt-dev libxxhash-dev nlohmann-json3-dev
  local generator=()
  if [[ ! -e $build_folder/CMakeCache.txt ]] && command -v ninja >/dev/null; then
    generator=(-G Ninja)
  fi
  cmake -B "$build_folder" "${generator[@]}" "$@"
}

configure_with_tests() {
  install_packages libgmock-dev libgtest-dev pkgconf
  configure -DTEGULA_BUILD_TESTS=ON "$@"
}

configure_with_python() {
  install_python_test_tools
  configure_with_tests -DTEGULA_BUILD_PYTHON=ON -DPython_EXECUTABLE="$PWD/$python_tests/python" "$@"
}

# Arguments go to `cmake --build`.
build() {
  cmake --build "$build_folder" --parallel "$(nproc)" "$@"
}
