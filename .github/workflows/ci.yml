name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  all:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: python:3.11-bookworm  # root on Debian, whose Chromium is a plain package
      options: --init  # reaps the processes that tests kill
    env:
      BERT_JAX_TEST_DATA: none  # the real corpora are not ours to publish
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # one check installs from this clone's git URL
          persist-credentials: false
      - run: git config --global --add safe.directory '*'  # the checkout is not root's
      - run: .ci/run
