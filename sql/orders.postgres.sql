CREATE TABLE IF NOT EXISTS orders (
  id        BIGINT NOT NULL,
  customer  VARCHAR(32) NOT NULL,
  amount    DECIMAL(12,2) NOT NULL,
  placed_at TIMESTAMP NOT NULL,
  paid      BOOLEAN NOT NULL,
  note      VARCHAR(255),
  PRIMARY KEY (id)
);
