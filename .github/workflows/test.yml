name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      LODESTATE_TEST_CRDS: ${{ github.workspace }}/target/crds
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets --all-features --locked -- --deny warnings
      - name: Fetch Cilium's definition of its policies
        run: >-
          curl --fail --silent --show-error --create-dirs --output-dir "$LODESTATE_TEST_CRDS" --remote-name
          https://raw.githubusercontent.com/cilium/cilium/f2b0a66e40ef20b787fd59e08095bcc540cb087b/pkg/k8s/apis/cilium.io/client/crds/v2/ciliumnetworkpolicies.yaml
      - name: Test, as root because a node needs it
        run: |
          sudo modprobe br_netfilter
          sudo --preserve-env env "PATH=$PATH" scripts/test

  other-platforms:
    strategy:
      matrix:
        os: [ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo check --locked

  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: EmbarkStudios/cargo-deny-action@v2
