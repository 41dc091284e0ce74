CREATE TABLE IF NOT EXISTS orders (
  id        BIGINT NOT NULL,
  customer  VARCHAR(32) NOT NULL,
  amount    DECIMAL(12,2) NOT NULL,
  placed_at DATETIME NOT NULL,
  paid      BOOLEAN NOT NULL,
  note      VARCHAR(255),
  PRIMARY KEY (id)
) DEFAULT CHARSET=utf8mb4;
