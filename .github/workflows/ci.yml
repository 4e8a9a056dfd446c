name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        script: [run, full]
    container:
      image: debian:bookworm
      options: --privileged --init # the checks make namespaces and bare roots
    steps:
      - name: Install git, so that the checkout has its history
        run: apt-get update && apt-get install --yes --no-install-recommends git ca-certificates python3
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: git config --system --add safe.directory '*'
      - run: .ci/${{ matrix.script }}
        env:
          STRIDEWISE_REQUIRE_LIBTPU: "1"
