//! The changes by key that `doctor` tries, each in a scratch table with the key `id`, a `v` and a `w`.

use super::Verdict;
use super::trials::{Bench, Seen};
use crate::model::error::{Error, Result};
use crate::model::options::{Clear, Form, OnDuplicate, Options};
use crate::server::examination::Winner;
use crate::source::Input;

/// The rows with which each trial starts.
const START: &str = "id,v,w\n1,10,5\n2,20,5\n3,30,5\n4,40,5\n";

pub(super) struct ChangeTrial {
    pub(super) subject: &'static str,
    pub(super) winner: Winner,
    deletes: bool,
    choose: fn(&mut Options),
    input: &'static str,
    /// The table afterwards, in order.
    expected: &'static [&'static str],
}

fn delete_when_marked(options: &mut Options) {
    options.delete_when = Some("op = 'd'".into());
}

pub(super) const TRIALS: [ChangeTrial; 5] = [
    ChangeTrial {
        subject: "an upsert",
        winner: Winner::Last,
        deletes: false,
        choose: |options| options.on_duplicate = OnDuplicate::Update,
        input: "id,v,w\n1,11,6\n2,20,5\n5,50,6\n",
        expected: &["1,11,6", "2,20,5", "3,30,5", "4,40,5", "5,50,6"],
    },
    ChangeTrial {
        subject: "a partial update",
        winner: Winner::Last,
        deletes: false,
        choose: |options| options.update_only = true,
        input: "id,v\n1,11\n3,33\n",
        expected: &["1,11,5", "2,20,5", "3,33,5", "4,40,5"],
    },
    ChangeTrial {
        subject: "a delete by key",
        winner: Winner::Last,
        deletes: true,
        choose: delete_when_marked,
        input: "id,v,w,op\n1,10,5,d\n2,22,6,u\n9,90,5,d\n",
        expected: &["2,22,6", "3,30,5", "4,40,5"],
    },
    ChangeTrial {
        subject: "a --sync",
        winner: Winner::Last,
        deletes: true,
        // With a row in each batch, this takes the ways of a load that is too large for one statement.
        choose: |options| {
            options.sync = true;
            options.batch_rows = Some(1);
        },
        input: "id,v,w\n1,11,6\n2,20,5\n5,50,6\n6,60,6\n",
        expected: &["1,11,6", "2,20,5", "5,50,6", "6,60,6"],
    },
    ChangeTrial {
        subject: "a sequence column",
        winner: Winner::GreatestW,
        deletes: true,
        choose: delete_when_marked,
        input: "id,v,w,op\n1,11,4,u\n2,22,6,u\n3,30,4,d\n4,40,6,d\n",
        expected: &["1,10,5", "2,22,6", "3,30,5"],
    },
];

impl Bench<'_> {
    pub(super) fn change(&self, trial: &ChangeTrial) -> Result<Seen> {
        if trial.deletes && !self.context.server.may_delete_from(self.table) {
            return Ok(Seen::without_deletes());
        }

        for form in [Form::Values, Form::Bulk] {
            let usual = Options {
                header: Some(true),
                send: form,
                ..self.labelled(&format!("{form:?}"))
            };
            let emptying = Options {
                clear: Clear::Truncate,
                no_atomic: true,
                ..usual.clone()
            };
            self.load(Input::reader("start.csv", START.as_bytes())?, &emptying)?;

            let mut options = Options {
                label: Some(format!("changes as {form:?}")),
                ..usual
            };
            (trial.choose)(&mut options);
            match self.load(
                Input::reader("changes.csv", trial.input.as_bytes())?,
                &options,
            ) {
                // A refusal before any write keeps the promise, and says what the server lacks.
                Err(Error::Usage(reason)) => return Ok(Seen::new(Verdict::NotChecked, reason)),
                loaded => loaded?,
            }

            let found = self.rows(&[0, 1, 2], ",")?;
            if found != trial.expected {
                let (found, expected) = (found.join(" "), trial.expected.join(" "));
                let detail = format!("the rows are {found}, not {expected}");
                return Ok(Seen::new(Verdict::Fails, detail));
            }
        }
        Ok(Seen::holds())
    }
}
