name: Packages

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [CMakeLists.txt, pyproject.toml, "cmake/**", "python/**", "src/os/**", "tools/**", "tests/packages/**"]
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        target: [test-packages, test-arm]
    runs-on: ubuntu-latest
    container:
      image: debian:12
      options: --privileged # the tests mount folders into other systems' roots
      volumes:
        - /usr/share/keyrings/ubuntu-archive-keyring.gpg:/usr/share/keyrings/ubuntu-archive-keyring.gpg:ro
    timeout-minutes: 60
    env:
      GGSCOPE_TEST_SYSTEMS: bullseye jammy trixie
    steps:
      - run: apt-get update && apt-get install -y git ca-certificates bzip2 make
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory '*' && make ${{ matrix.target }} CMAKE_FLAGS=-DGGSCOPE_WERROR=ON
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target == 'test-arm' && 'ggscope-aarch64' || 'ggscope-x86_64' }}
          path: |
            build/ggscope-*.whl
            build/ggscope-*.tar.gz
            build/ggscope_*.deb
