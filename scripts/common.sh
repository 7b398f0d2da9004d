# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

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

# Arguments go to CMake.
configure() {
  install_packages cmake g++ ninja-build libboost-context-dev libcli11-dev libeigen3-dev \
    libfmt-dev libxxhash-dev nlohmann-json3-dev
  local generator=()
  if [[ ! -e build/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
  cmake -B build "${generator[@]}" "$@"
}

configure_with_tests() {
  install_packages libgmock-dev libgtest-dev
  configure -DTEGULA_BUILD_TESTS=ON "$@"
}

# Arguments go to `cmake --build`.
build() {
  cmake --build build --parallel "$(nproc)" "$@"
}
