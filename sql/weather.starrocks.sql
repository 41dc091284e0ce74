CREATE TABLE IF NOT EXISTS weather (
  code      BIGINT NOT NULL,
  name      VARCHAR(96) NOT NULL,
  observed  JSON,
  alerts    ARRAY<JSON>,
  forecasts ARRAY<JSON>
)
DUPLICATE KEY(code)
DISTRIBUTED BY HASH(code) BUCKETS 1
PROPERTIES ("replication_num" = "1");
