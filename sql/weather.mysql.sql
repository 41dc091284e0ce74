CREATE TABLE IF NOT EXISTS weather (
  code      BIGINT NOT NULL,
  name      VARCHAR(32) NOT NULL,
  observed  JSON,
  alerts    JSON,
  forecasts JSON
) DEFAULT CHARSET=utf8mb4;
