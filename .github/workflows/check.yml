name: Check

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    # The servers that the tests start are installed from Debian's packages.
    container:
      image: rust:1.95-bookworm
      options: --init
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Install Python and Java
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends python3-venv openjdk-17-jdk-headless
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  features:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Check each feature alone
        run: |
          for feature in $(sed -n '/^\[features]/,/^$/s/^\([a-z0-9]*\) = .*/\1/p' Cargo.toml); do
            cargo check --locked --no-default-features --features "$feature"
          done
