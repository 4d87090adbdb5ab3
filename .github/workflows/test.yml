# Untried: this workflow has never run. The tests have run only through .ci/run and .ci/wine.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      HF_HOME: ${{ github.workspace }}/build/huggingface
      OMP_NUM_THREADS: "1"
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.11"
          activate-environment: true
      - uses: actions/cache@v4
        with:
          path: build/huggingface
          key: backbones-${{ matrix.os }}
      # The tests build a wheel with pip, which uv leaves out.
      - run: uv pip install --torch-backend cpu --editable ".[dev]" pip
      - name: Style, layers, types and the site
        if: runner.os == 'Linux'
        run: |
          npm ci && npm run lint
          ruff check .
          ruff format --check .
          lint-imports
          mypy
          sphinx-build --quiet --fail-on-warning --conf-dir docs/site docs build/site
      - run: pytest --numprocesses auto --maxprocesses 4 --dist loadfile
