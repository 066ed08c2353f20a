name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    name: ${{ matrix.target }} on ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.11", target: test}
          - {os: windows-latest, python: "3.11", target: test}
          - {os: macos-latest, python: "3.11", target: test} # an ARM processor
          - {os: ubuntu-latest, python: "3.13", target: test}
          - {os: ubuntu-latest, python: "3.11", target: floors}
          - {os: ubuntu-latest, python: "3.11", target: bounds}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Windows'
        run: choco install make --no-progress
      # The SBML suites are not in the repository. Emptying CI lets their tests skip here.
      - run: make ${{ matrix.target }} PYTHON=python CI=
