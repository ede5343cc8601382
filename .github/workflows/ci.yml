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
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/decklog
          key: tools-${{ runner.os }}-${{ hashFiles('internal/test/tools/**') }}
      - run: .ci/run

  package:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
      - run: make image IMAGE=decklog:ci
      - run: docker run --rm --read-only decklog:ci version
      - run: make image IMAGE=decklog:ci-arm64 PLATFORM=linux/arm64
      - run: make test-install
