CREATE TABLE IF NOT EXISTS access_log (
  client  VARCHAR(45) NOT NULL,
  seen_at DATETIME NOT NULL,
  method  VARCHAR(16) NOT NULL,
  url     VARCHAR(2048) NOT NULL,
  status  SMALLINT NOT NULL,
  size    BIGINT
)
DUPLICATE KEY(client)
DISTRIBUTED BY HASH(client) BUCKETS 1
PROPERTIES ("replication_num" = "1");
