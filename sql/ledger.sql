-- The receipts of loads into MySQL and MariaDB: one row for each batch, written in the batch's
-- own transaction. rowferry creates this table in the target's database when it may. Otherwise
-- run this file there, and grant the loading account SELECT and INSERT on the table.
-- With DELETE too, it removes the receipts of a table that was emptied.
CREATE TABLE IF NOT EXISTS rowferry_labels (
  target    VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  label     VARCHAR(128) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  format    TINYINT UNSIGNED NOT NULL,
  name      TEXT CHARACTER SET utf8mb4 NOT NULL,
  loaded_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
  PRIMARY KEY (target, label)
) ENGINE=InnoDB
