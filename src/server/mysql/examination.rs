//! What `doctor` asks of MySQL and MariaDB.

use super::{MySql, specimens};
use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::server::error::ServerError;
use crate::server::examination::{Examinable, Scratch, Specimen, Winner};
use crate::server::ledger::rows::ledger_of;
use crate::server::wire::quote;

impl MySql {
    fn make_scratch(
        &self,
        name: &TableName,
        columns: &str,
        more_uses: &[String],
    ) -> Result<(), ServerError> {
        let table = quote::table(name);

        // A table is made only by an account that may drop it.
        self.pool.drop_table(name)?;
        self.pool.query(&format!(
            "CREATE TABLE {table} ({columns}) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"
        ))?;

        let uses = [
            format!("SELECT 1 FROM {table}"),
            format!("DELETE FROM {table}"),
            format!("INSERT INTO {table} (id) SELECT 1 FROM DUAL WHERE FALSE"),
        ];
        self.pool.try_out(name, &[&uses, more_uses].concat())
    }
}

/// MariaDB puts the hash of the password after the account.
fn without_password(grant: &str) -> String {
    let public = grant
        .split_once(" IDENTIFIED ")
        .map_or(grant, |(before, _)| before);
    public.to_owned()
}

impl Examinable for MySql {
    fn version(&self) -> String {
        self.pool.info.version.clone()
    }

    fn grants(&self) -> Vec<String> {
        let rows = self.pool.query("SHOW GRANTS").unwrap_or_default();
        rows.iter().map(|row| without_password(row.at(0))).collect()
    }

    fn specimens(&self) -> Vec<Specimen> {
        specimens::all()
    }

    fn create_scratch(&self, name: &TableName, ty: &str) -> Result<Scratch> {
        let made = self.make_scratch(name, &format!("id INT, v {ty}"), &[]);
        self.pool.scratch(made, ty)
    }

    fn create_keyed_scratch(&self, name: &TableName, _: Winner) -> Result<Scratch> {
        let update = format!("UPDATE {} SET v = 1 WHERE id = 1", quote::table(name));
        let made = self.make_scratch(name, "id INT PRIMARY KEY, v INT, w INT", &[update]);
        self.pool.scratch(made, "INT")
    }

    /// Each table is dropped also if the other cannot be.
    fn drop_scratch(&self, name: &TableName) -> Result<()> {
        let table_dropped = self.pool.drop_table(name);
        let ledger_dropped = self.pool.drop_table(&ledger_of(name));
        table_dropped
            .and(ledger_dropped)
            .map_err(|error| error.during("drop it"))
    }
}
