//! Accounts and their privileges. A table's creator gets none on it.

use super::session::Session;
use super::state::Name;
use super::syntax::Parser;
use super::wire::{Answer, Refusal};

fn needs(privilege: &str, object: &str) -> String {
    format!(
        "Access denied; you need (at least one of) the {privilege} privilege(s){object} for this operation"
    )
}

impl Session {
    pub(crate) fn create_user(&self, parser: &mut Parser) -> Result<(), Refusal> {
        parser.eat("if not exists");
        let user = parser.scalar()?;
        let password = parser.eat("identified by").then(|| parser.scalar()).transpose()?;
        self.state().accounts.entry(user).or_default().password = password.unwrap_or_default();
        Ok(())
    }

    pub(crate) fn grant(&self, parser: &mut Parser) -> Result<(), Refusal> {
        let privileges = parser.series(Parser::scalar)?;
        let of_database = ["table on database", "on all tables in database"];
        let name = if !self.is_doris() && of_database.iter().any(|words| parser.eat(words)) {
            (parser.name()?, "*".into())
        } else {
            parser.expect(if self.is_doris() { "on" } else { "on table" })?;
            self.table_name(parser)?
        };
        parser.expect("to")?;
        parser.eat("user");
        let grants = privileges.iter().map(|privilege| {
            (privilege.replace("LOAD_PRIV", "INSERT").replace("_PRIV", ""), name.clone())
        });
        self.state().accounts.entry(parser.scalar()?).or_default().grants.extend(grants);
        Ok(())
    }

    /// No frontend was recorded answering this. The form is that of StarRocks's source.
    pub(crate) fn show_grants(&self, of_public: bool) -> Answer {
        let line = |(privilege, (database, table)): &(String, Name)| match (&**privilege, &**table)
        {
            ("CREATE", _) => format!("CREATE TABLE ON DATABASE {database}"),
            (_, "*") => format!("{privilege} ON ALL TABLES IN DATABASE {database}"),
            _ => format!("{privilege} ON TABLE {database}.{table}"),
        };
        let lines = match self.state().accounts.get(&self.user) {
            _ if of_public => Vec::new(),
            Some(account) => account.grants.iter().map(line).collect(),
            None => vec!["'root'".to_owned()],
        };
        let row = |line| vec![("Grants", format!("GRANT {line} TO USER '{}'@'%'", self.user))];
        Answer::sparse("UserIdentity Catalog Grants", lines.into_iter().map(row).collect())
    }

    pub(crate) fn require_admin(&self) -> Result<(), Refusal> {
        match self.state().accounts.contains_key(&self.user) {
            true => Err(self.runtime_error(5203, "42000", &needs("OPERATE OR NODE", " on SYSTEM"))),
            false => Ok(()),
        }
    }

    /// How Doris denies a SELECT that names columns.
    pub(crate) fn denied_column(&self, (database, table): &Name, column: &str) -> Refusal {
        self.analysis_error(format!(
            "Permission denied: user ['{}'@'%'] does not have privilege for [priv predicate: OR, Admin_priv,Select_priv] command on [internal].[{database}].[{table}].[{column}]",
            self.user
        ))
    }

    /// `privilege` is INSERT, SELECT, DELETE, CREATE, DROP, ANY or NONE.
    pub(crate) fn require(&self, privilege: &str, (database, table): &Name) -> Result<(), Refusal> {
        let is_enough = |held: &str| match privilege {
            "ANY" => self.is_doris() || held != "CREATE",
            "DELETE" if self.is_doris() => held == "INSERT",
            _ => held == privilege,
        };
        let covers = |(held, name): &(String, Name)| {
            is_enough(held) && name.0 == *database && [table, "*"].contains(&name.1.as_str())
        };
        let is_granted = (self.state().accounts.get(&self.user))
            .is_none_or(|account| account.grants.iter().any(covers));
        if is_granted || privilege == "NONE" {
            return Ok(());
        }
        let command_denied = |command| {
            format!(
                "{command} command denied to user '{}'@'127.0.0.1' for table '{database}.{table}'",
                self.user
            )
        };
        let message = match privilege {
            _ if !self.is_doris() => needs(privilege, &format!(" on TABLE {table}")),
            "INSERT" => command_denied("LOAD"),
            "ANY" => command_denied("DESCRIBE"),
            "SELECT" => needs("(Admin_priv,Select_priv)", &format!(" on table {table}")),
            "DELETE" => needs("(LOAD)", ""),
            _ => needs(&format!("({privilege})"), ""),
        };
        Err(self.runtime_error(5203, "42000", &message))
    }
}
