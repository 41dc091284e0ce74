name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # The image's MySQL packages conflict with MariaDB's, and their profile would confine it.
      - run: sudo apt-get purge -qq 'mysql-server*' 'mysql-client*' && sudo aa-remove-unknown
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      - run: .ci/run

  # The integration tests start their servers with Unix tools, so only the unit tests run here.
  other-platforms:
    strategy:
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default stable
      - run: cargo test --locked --lib --bins
