-- Doris cannot store ARRAY<JSON>, so each list is one JSON value.
CREATE TABLE IF NOT EXISTS weather (
  code      BIGINT NOT NULL,
  name      VARCHAR(96) NOT NULL,
  observed  JSON,
  alerts    JSON,
  forecasts JSON
)
DUPLICATE KEY(code)
DISTRIBUTED BY HASH(code) BUCKETS 1
PROPERTIES ("replication_num" = "1");
