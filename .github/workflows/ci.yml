name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # The scripts install Debian's packages, and the format check expects its clang-format 14.
    container: debian:12
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      # The container's user does not own the checkout, and the lint and a test call git.
      - run: git config --global --add safe.directory '*'
      # With it, the scripts get hipRTC and the small, CPU-only PyTorch.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
