name: Live cluster
on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"
permissions:
  contents: read

jobs:
  live:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { server: doris, user: root, tests: tests/run.sh }
          - { server: starrocks, user: root, tests: tests/run.sh }
          - { server: postgres, user: postgres, tests: "tests/run.sh postgresql:: reruns:: ways_out::" }
          - { server: clickhouse, user: default, tests: tests/clickhouse.sh }
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      COMPOSE_FILE: tests/compose.yaml
      COMPOSE_PROFILES: ${{ matrix.server }}
      ROWFERRY_TEST_URL: ${{ matrix.server }}://${{ matrix.user }}@127.0.0.1
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get purge -qq 'mysql-server*' 'mysql-client*' && sudo aa-remove-unknown
      - run: sudo sysctl vm.max_map_count=2000000 && sudo swapoff --all
      - run: docker compose up --detach
      - run: rustup default stable
      - name: Wait for a live backend
        run: cargo run --locked -- ddl examples/data/orders.csv --url "$ROWFERRY_TEST_URL" --wait 10m
      - run: ${{ matrix.tests }}
      - if: failure()
        run: docker compose logs --tail 200
