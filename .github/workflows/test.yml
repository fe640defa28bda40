---
name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      # The tests need root for loop devices and cgroups.
      - run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" make test
