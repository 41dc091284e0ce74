# Servers from the official images, for the suite behind ROWFERRY_TEST_URL.
# Start Doris and StarRocks one at a time: both publish their query port as 127.0.0.1:9030.
name: rowferry

services:
  starrocks:
    profiles: [starrocks]
    image: starrocks/allin1-ubuntu:${STARROCKS_VERSION:-4.0-latest}
    ports: ["127.0.0.1:9030:9030"]

  postgres:
    profiles: [postgres]
    image: postgres:${POSTGRES_VERSION:-17}
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust

  clickhouse:
    profiles: [clickhouse]
    image: clickhouse/clickhouse-server:${CLICKHOUSE_VERSION:-latest}
    ports: ["127.0.0.1:9004:9004"]
    environment:
      CLICKHOUSE_SKIP_USER_SETUP: "1"

  # Its heap is 8 GB unless it is told otherwise, and its JDK may fail on the host's cgroups.
  doris-frontend:
    profiles: [doris]
    image: apache/doris:fe-${DORIS_VERSION:-3.0.4}
    ports: ["127.0.0.1:9030:9030"]
    environment:
      FE_ID: "1"
      _JAVA_OPTIONS: -Xms1g -Xmx2g -XX:-UseContainerSupport
      FE_SERVERS: fe1:172.29.90.2:9010
    networks:
      doris: { ipv4_address: 172.29.90.2 }

  # The backend needs `sysctl vm.max_map_count=2000000` on the host.
  doris-backend:
    profiles: [doris]
    image: apache/doris:be-${DORIS_VERSION:-3.0.4}
    depends_on: [doris-frontend]
    environment:
      BE_ADDR: 172.29.90.3:9050
      FE_SERVERS: fe1:172.29.90.2:9010
    networks:
      doris: { ipv4_address: 172.29.90.3 }

# The Doris images take addresses, not names.
networks:
  doris:
    ipam:
      config: [{ subnet: 172.29.90.0/24 }]
