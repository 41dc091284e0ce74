//! Proof on the user's own server: real loads into scratch tables, read back and then dropped.

mod changes;
mod diagnosis;
mod trials;

pub use self::diagnosis::{Diagnosis, Finding, Verdict};
use self::trials::{Bench, Seen, Trial};
use super::Context;
use crate::model::error::{Error, Result};
use crate::model::options::{Binary, Options, Spaces};
use crate::model::progress::Hooks;
use crate::model::schema::TableName;
use crate::server::Server;
use crate::server::examination::{SCRATCH_PREFIX, Scratch, Winner};

/// One trial, in a scratch table of its own.
struct Check {
    subject: &'static str,
    /// The type of the table's column of values. The table of a change by key has only integers.
    ty: &'static str,
    trial: Trial,
}

enum Attempt {
    Made(Seen),
    /// No scratch table can be made, for this reason.
    Denied(String),
}

fn checks(server: &dyn Server) -> Vec<Check> {
    let features = server.features();
    let of_integers = |subject, trial| Check {
        subject,
        ty: "INT",
        trial,
    };

    let mut checks = Vec::new();
    if features.refuses_repeats {
        checks.push(of_integers("a label sent twice", Trial::Resend));
    }
    if features.can_replace {
        checks.push(of_integers("an atomic replacement", Trial::Replace));
        checks.push(of_integers("a --clear", Trial::Clear));
    }
    if let Some(ty) = server.summed_type() {
        checks.push(Check {
            subject: "a staged sum",
            ty,
            trial: Trial::StagedSum,
        });
    }
    for specimen in server.specimens() {
        checks.push(Check {
            subject: specimen.ty,
            ty: specimen.ty,
            trial: Trial::RoundTrip(specimen.values),
        });
    }

    // These come last, since they need privileges that an account for plain loads may lack.
    for trial in &changes::TRIALS {
        if trial.winner == Winner::Last || server.has_sequence_columns() {
            checks.push(of_integers(trial.subject, Trial::Change(trial)));
        }
    }
    checks
}

fn attempt(context: Context<'_>, table: &TableName, check: &Check) -> Result<Attempt> {
    context.hooks.proceed()?;
    let made = match check.trial {
        Trial::Change(trial) => context.server.create_keyed_scratch(table, trial.winner),
        _ => context.server.create_scratch(table, check.ty),
    };
    let seen = match made {
        Ok(Scratch::Denied(reason)) => return Ok(Attempt::Denied(reason)),
        Ok(Scratch::LacksType(reason)) => {
            return Ok(Attempt::Made(Seen::new(Verdict::Absent, reason)));
        }
        Ok(Scratch::Made) => Bench { context, table }.run(check.trial),
        Err(error) => Err(error),
    };

    if let Err(error) = context.server.drop_scratch(table) {
        let detail = format!("tables whose names start with {table} may be left behind: {error}");
        return Ok(Attempt::Made(Seen::new(Verdict::Fails, detail)));
    }
    match seen {
        Ok(seen) => Ok(Attempt::Made(seen)),
        Err(Error::Interrupted) => Err(Error::Interrupted),
        Err(error) => Ok(Attempt::Made(Seen::new(Verdict::Fails, error.to_string()))),
    }
}

fn findings(context: Context<'_>) -> Result<Vec<Finding>> {
    let run = fastrand::u64(..);
    let mut is_denied = false;

    let mut findings = Vec::new();
    for (number, check) in checks(context.server).iter().enumerate() {
        let attempt = match &context.server.features().database {
            // The reason is given only once.
            _ if is_denied => Attempt::Denied(String::new()),
            None => Attempt::Denied("no database is named; pass -D".into()),
            Some(database) => {
                let table =
                    TableName::qualified(database, format!("{SCRATCH_PREFIX}{run:016x}_{number}"));
                attempt(context, &table, check)?
            }
        };

        let seen = match attempt {
            Attempt::Made(seen) => seen,
            Attempt::Denied(reason) => {
                is_denied = true;
                Seen::new(Verdict::NotChecked, reason)
            }
        };
        findings.push(Finding {
            subject: check.subject.to_owned(),
            verdict: seen.verdict,
            detail: seen.detail,
        });
    }
    Ok(findings)
}

pub(crate) fn examine(server: &dyn Server, hooks: &Hooks) -> Result<Diagnosis> {
    let journals = tempfile::tempdir().map_err(Error::spool)?;
    let options = Options {
        header: Some(false),
        delimiter: Some(",".into()),
        spaces: Spaces::Keep,
        decimal_mark: Some('.'),
        binary: Some(Binary::Hex),
        state_dir: Some(journals.path().to_owned()),
        ..Options::default()
    };

    let findings = findings(Context {
        server,
        hooks,
        options: &options,
    })?;
    Ok(Diagnosis {
        dialect: server.features().dialect,
        version: server.version(),
        grants: server.grants(),
        findings,
    })
}
