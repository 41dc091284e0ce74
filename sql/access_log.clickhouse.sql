CREATE TABLE IF NOT EXISTS access_log (
  client  String,
  seen_at DateTime('UTC'),
  method  LowCardinality(String),
  url     String,
  status  UInt16,
  size    Nullable(UInt64)
) ENGINE = MergeTree PARTITION BY toDate(seen_at) ORDER BY seen_at;
