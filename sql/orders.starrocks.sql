CREATE TABLE IF NOT EXISTS orders (
  id        BIGINT NOT NULL,
  customer  VARCHAR(96) NOT NULL,
  amount    DECIMAL(12,2) NOT NULL,
  placed_at DATETIME NOT NULL,
  paid      BOOLEAN NOT NULL,
  note      VARCHAR(255)
)
PRIMARY KEY(id)
DISTRIBUTED BY HASH(id) BUCKETS 1
PROPERTIES ("replication_num" = "1");
