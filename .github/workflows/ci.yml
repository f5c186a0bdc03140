name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  stage:
    # The stage `newest` is left to the job `test`, which runs the suite from each platform's wheel.
    strategy:
      fail-fast: false
      matrix:
        stage: [lint, docs, bounds, generic, oldest]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.14
            3.11
      - if: matrix.stage == 'lint'
        uses: mamba-org/setup-micromamba@v2 # which fetches actionlint
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq fonts-nanum graphviz
      - run: .ci/run ${{ matrix.stage }}

  wheel:
    # One wheel for each platform serves every version of Python.
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: python -m pip wheel --no-deps --wheel-dir dist .
        env:
          SOOP_PRECOMPILE: all
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
          if-no-files-found: error

  test:
    needs: wheel
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
        include:
          - { os: ubuntu-latest, python: "3.12" }
          - { os: ubuntu-latest, python: "3.13" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v5
        with:
          name: wheel-${{ matrix.os }}
          path: dist
      - run: python -m pip install dist/*.whl
      - run: .ci/check-wheel
      - run: python -m pip install "$(echo dist/*.whl)[test]"
      - run: python -m pytest -q -n auto
      - name: scikit-learn's own tests, whose list of exceptions is kept on this platform
        if: matrix.os == 'ubuntu-latest'
        run: python -m tests.sklearn_suite -n auto
