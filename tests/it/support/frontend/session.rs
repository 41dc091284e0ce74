//! One connection to a simulated frontend: its login, its variables and its way with errors.

use std::collections::HashMap;
use std::net::TcpStream;
use std::sync::{Arc, MutexGuard};
use std::time::Instant;

use super::block::Block;
use super::cast::Caster;
use super::state::{Name, State};
use super::syntax::Parser;
use super::wire::{Answer, Login, Refusal, Reply, Wire};
use super::{Cluster, Personality};

const COMMON: &str = "time_zone=Etc/UTC system_time_zone=Etc/UTC sql_mode=ONLY_FULL_GROUP_BY wait_timeout=28800 autocommit=1 enable_insert_strict=1 insert_timeout=14400 sql_select_limit=9223372036854775807";
const OLD_DORIS: &str = "version=5.7.99 max_allowed_packet=1048576 query_timeout=900 enable_sql_cache=0 enable_unique_key_partial_update=0";
const DORIS: &str = "version=5.7.99 max_allowed_packet=16777216 query_timeout=900 enable_sql_cache=1 enable_unique_key_partial_update=0 \
    insert_max_filter_ratio=1 enable_insert_value_auto_cast=1 enable_strict_cast=0 default_order_by_limit=-1 nereids_timeout_second=30 enable_unicode_name_support=0 enable_auto_create_when_overwrite=0 sql_dialect=doris group_commit=off_mode insert_visible_timeout_ms=60000 \
    enable_materialized_view_rewrite=1 enable_dml_materialized_view_rewrite=1 skip_missing_version=0 skip_bad_tablet=0 partial_update_new_key_behavior=APPEND";
const STARROCKS: &str = "version=8.0.33 version_comment=main-0000000 max_allowed_packet=33554432 query_timeout=300 insert_max_filter_ratio=0.0 parse_tokens_limit=3500000 tx_visible_wait_timeout=10 \
    sql_dialect=StarRocks new_planner_optimize_timeout=3000 dynamic_overwrite=0 enable_materialized_view_rewrite=1 scan_olap_partition_num_limit=0";

pub(crate) struct Session {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) user: String,
    pub(crate) database: Option<String>,
    pub(crate) connection_id: u32,
    /// The transaction that a BEGIN opened.
    pub(crate) block: Option<Block>,
    pub(crate) delays_ended_at_arrival: usize,
    variables: HashMap<String, String>,
}

/// A statement, and when it came.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub(crate) sql: &'a str,
    pub(crate) at: Instant,
}

/// A statement that the simulator cannot read. Each frontend words that its own way.
impl From<String> for Refusal {
    fn from(what: String) -> Self {
        Self {
            code: 0,
            state: "HY000",
            message: what,
        }
    }
}

pub(crate) fn serve(stream: TcpStream, cluster: Arc<Cluster>) -> std::io::Result<()> {
    let mut wire = Wire::new(stream);
    let mut session = Session::new(cluster);
    wire.connection_id = session.connection_id;
    let login = wire.greet(
        &session.variables["version"],
        if session.is_doris() {
            0x0008_828c
        } else {
            0x0038_820c
        },
    )?;
    let Some(admitted) = session.admit(&login) else {
        return Ok(());
    };
    if admitted.is_ok() {
        session.list_connection();
    }
    wire.send(&admitted)?;
    while admitted.is_ok() {
        let packet = wire.read()?;
        let reply = match packet[0] {
            1 => break,
            3 => session.execute(&String::from_utf8_lossy(&packet[1..])),
            14 => Ok(Answer::OK),
            _ => Err(Refusal {
                code: 1295,
                state: "HY000",
                message: "This command is not supported in the prepared statement protocol yet"
                    .into(),
            }),
        };
        wire.send(&reply)?;
    }
    Ok(())
}

impl Drop for Session {
    fn drop(&mut self) {
        self.roll_back();

        let mut state = self.state();
        state.processes.remove(&self.connection_id);
        state.connections -= 1;
    }
}

impl Session {
    fn new(cluster: Arc<Cluster>) -> Self {
        let own = match cluster.personality {
            Personality::Doris | Personality::CloudDoris => DORIS,
            Personality::OldDoris => OLD_DORIS,
            _ => STARROCKS,
        };
        let pairs = COMMON
            .split(' ')
            .chain(own.split(' '))
            .filter_map(|pair| pair.split_once('='));
        let mut variables: HashMap<String, String> = pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        variables
            .entry("version_comment".into())
            .or_insert("doris version doris-0.0.0-Unknown".into());
        if cluster.personality == Personality::OldStarRocks {
            variables.retain(|name, _| !name.starts_with("insert_"));
            variables.remove("scan_olap_partition_num_limit");
            variables.insert("version_comment".into(), "StarRocks version 2.5.22".into());
        }
        variables.extend(cluster.state().globals.clone());

        let connection_id = {
            let mut state = cluster.state();
            state.connections += 1;
            state.last_connection_id += 1;
            state.last_connection_id
        };
        Self {
            cluster,
            user: String::new(),
            database: None,
            connection_id,
            block: None,
            delays_ended_at_arrival: 0,
            variables,
        }
    }

    pub(crate) fn is_doris(&self) -> bool {
        self.cluster.personality.is_doris()
    }

    pub(crate) fn is(&self, personality: Personality) -> bool {
        self.cluster.personality == personality
    }

    pub(crate) fn is_old(&self) -> bool {
        self.is(Personality::OldDoris)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.cluster.state()
    }

    pub(crate) fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    pub(crate) fn is_on(&self, variable: &str) -> bool {
        matches!(
            &*self.variable(variable).to_lowercase(),
            "1" | "true" | "on"
        )
    }

    pub(crate) fn caster(&self) -> Caster {
        let strict = match self.cluster.personality {
            Personality::OldDoris => false,
            _ if self.is_doris() => self.variable("enable_insert_strict") == "1",
            _ => self.variable("sql_mode").contains("ALLOW_THROW_EXCEPTION"),
        };
        Caster {
            is_doris: self.is_doris(),
            strict,
            drops_fractions: self.is(Personality::OldStarRocks),
            cuts: self.is_doris()
                && !strict
                && self.variable("enable_insert_value_auto_cast") != "0",
        }
    }

    /// An error in the frontend's usual wrapping: Doris's words, or StarRocks's code and words.
    pub(crate) fn error(
        &self,
        doris: impl AsRef<str>,
        code: u16,
        starrocks: impl AsRef<str>,
    ) -> Refusal {
        if self.is_doris() {
            return Refusal {
                code: 1105,
                state: "HY000",
                message: format!("errCode = 2, detailMessage = {}", doris.as_ref()),
            };
        }
        let state = match code {
            5501 => "3F000",
            5502 => "42602",
            1115 | 1166 | 6014 | 6015 => "42000",
            _ => "HY000",
        };
        Refusal {
            code,
            state,
            message: format!(
                "Getting analyzing error. Detail message: {}.",
                starrocks.as_ref()
            ),
        }
    }

    pub(crate) fn analysis_error(&self, message: impl AsRef<str>) -> Refusal {
        self.error(&message, 1064, &message)
    }

    /// An error that StarRocks sends without any wrapping.
    pub(crate) fn runtime_error(&self, code: u16, state: &'static str, message: &str) -> Refusal {
        if self.is_doris() {
            self.analysis_error(message)
        } else {
            Refusal {
                code,
                state,
                message: message.into(),
            }
        }
    }

    /// `None` is a connection closed without a word.
    fn admit(&mut self, login: &Login) -> Option<Reply> {
        (self.user, self.database) = (login.user.clone(), login.database.clone());
        let state = self.state();
        let account = state.accounts.get(&login.user);
        if !account.map_or(login.user == "root" && login.knows(""), |account| {
            login.knows(&account.password)
        }) {
            let host = if self.is_doris() { "@127.0.0.1" } else { "" };
            let message = format!(
                "Access denied for user '{}{host}' (using password: {})",
                login.user,
                login.used_password()
            );
            return Some(Err(Refusal {
                code: 1045,
                state: "28000",
                message,
            }));
        }
        match &login.database {
            Some(database) if !state.databases.contains(database) => {
                Some(Err(self.unknown_database(database)))
            }
            Some(database)
                if account.is_some_and(|account| {
                    state
                        .grants_in_force(account)
                        .iter()
                        .all(|grant| grant.on.0 != *database)
                }) =>
            {
                let message = format!(
                    "errCode = 2, detailMessage = Access denied for user '{}' to database '{database}'",
                    login.user
                );
                self.is_doris().then_some(Err(Refusal {
                    code: 1044,
                    state: "42000",
                    message,
                }))
            }
            _ => Some(Ok(Answer::OK)),
        }
    }

    pub(crate) fn unknown_database(&self, database: &str) -> Refusal {
        let refusal = self.runtime_error(5501, "3F000", &format!("Unknown database '{database}'"));
        if self.is_doris() {
            Refusal {
                code: 1049,
                state: "42000",
                ..refusal
            }
        } else {
            refusal
        }
    }

    pub(crate) fn table_name(&self, parser: &mut Parser) -> Result<Name, Refusal> {
        let first = parser.name()?;
        if parser.eat(".") {
            return Ok((
                first,
                if parser.eat("*") {
                    "*".into()
                } else {
                    parser.name()?
                },
            ));
        }
        Ok((
            self.database.clone().ok_or_else(|| {
                self.error("Current database is not set.", 1046, "No database selected")
            })?,
            first,
        ))
    }

    pub(crate) fn read_variables(&self, parser: &mut Parser) -> Reply {
        let names = parser.series(|parser| parser.expect("@@").and_then(|()| parser.name()))?;
        parser.end()?;
        let unknown = |name| {
            self.error(
                format!("Unsupported system variable: {name}"),
                1193,
                format!("Unknown system variable '{name}', the most similar variables are {{}}"),
            )
        };
        let values = names
            .iter()
            .map(|name| {
                self.variables
                    .get(name)
                    .cloned()
                    .map(Some)
                    .ok_or_else(|| unknown(name))
            })
            .collect::<Result<_, _>>()?;
        Ok(Answer::table(
            &format!("@@{}", names.join(" @@")),
            vec![values],
        ))
    }

    pub(crate) fn set(&mut self, parser: &mut Parser) -> Reply {
        if parser.eat("names") {
            let name = parser.scalar()?;
            let unknown = format!("Unknown character set: '{name}'");
            return if name.starts_with("utf8") {
                Ok(Answer::OK)
            } else {
                Err(self.error(&unknown, 1115, &unknown))
            };
        }
        for (name, value) in parser.series(|parser| {
            Ok((
                parser.name()?.to_lowercase(),
                parser.expect("=").and_then(|()| parser.scalar())?,
            ))
        })? {
            if !self.variables.contains_key(&name) {
                let similar = if self.is_doris() {
                    "the similar"
                } else {
                    " the most similar"
                };
                return Err(self.runtime_error(
                    1193,
                    "HY000",
                    &format!("Unknown system variable '{name}',{similar} variables are {{}}"),
                ));
            }
            if self.is(Personality::OldStarRocks) && value.contains("ALLOW_THROW_EXCEPTION") {
                return Err(self.analysis_error("Variable 'sql_mode' can't be set to that value"));
            }
            if name == "partial_update_new_key_behavior" && value != "APPEND" && value != "ERROR" {
                return Err(self.analysis_error(format!(
                    "{name} should be one of {{'APPEND', 'ERROR'}}, but found {value}"
                )));
            }
            if name == "time_zone"
                && !value.starts_with(['+', '-'])
                && jiff::tz::TimeZone::get(&value).is_err()
            {
                let unknown = format!("Unknown or incorrect time zone: '{value}'");
                return Err(self.error(&unknown, 1298, &unknown));
            }
            self.variables.insert(
                name,
                [("true", "1"), ("false", "0")]
                    .iter()
                    .find(|(word, _)| *word == value)
                    .map_or(value, |(_, digit)| digit.to_string()),
            );
        }
        parser.end()?;
        Ok(Answer::OK)
    }

    /// What a statement that needs a backend is told while none is alive.
    fn outage(&self, sql: &str, parser: &Parser) -> Option<Refusal> {
        let is_insert = parser.sees("insert") || parser.sees("explain insert");
        // Doris has a backend work out even a constant.
        let is_scan = parser.sees("select") && (self.is_doris() || sql.contains(" FROM "));
        Some(match self.is_doris() {
            true if is_insert || is_scan => self.analysis_error("No backend available as scan node, please check the status of your backends.[10001: not alive]"),
            false if is_insert => self.analysis_error("Tablet lost replicas. Check if any backend is down or not. tablet_id: 14354, replicas: 10001:4/-1/4/0:NORMAL:DEAD,. Check quorum number failed(OlapTableSink): BeReplicaSize:0, quorum:1"),
            false if is_scan => self.runtime_error(1064, "HY000", "Backend node not found. Check if any backend node is down.backend: [127.0.0.10 alive: false inBlacklist: false] "),
            _ if parser.sees("truncate") => {
                self.too_few_backends(sql.split('`').rev().nth(1).unwrap_or_default(), 1, 0)
            }
            _ => return None,
        })
    }

    fn execute(&mut self, sql: &str) -> Reply {
        let arrival = Arrival {
            sql,
            at: Instant::now(),
        };
        let delays_ended = self.state().delays_ended;
        self.delays_ended_at_arrival = delays_ended;
        self.state().publish_due();
        self.list_as_busy();

        let reply = self
            .parse_and_run(arrival)
            .map_err(|refusal| self.word_syntax_error(refusal));
        self.list_as_idle(&reply);
        reply
    }

    fn parse_and_run(&mut self, arrival: Arrival<'_>) -> Reply {
        let mut parser = Parser::new(arrival.sql, self.is_doris())?;
        self.state().tokens += parser.len();
        if self.state().backends_down
            && let Some(refusal) = self.outage(arrival.sql, &parser)
        {
            return Err(refusal);
        }
        self.dispatch(&mut parser, arrival)
    }

    fn word_syntax_error(&self, refusal: Refusal) -> Refusal {
        if refusal.code != 0 {
            refusal
        } else if self.is_doris() {
            self.analysis_error(format!("\nmismatched input: {}", refusal.message))
        } else {
            let message = format!("Getting syntax error. Detail message: {}", refusal.message);
            self.runtime_error(1064, "HY000", &message)
        }
    }
}
