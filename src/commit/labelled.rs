//! Commits on Doris and StarRocks. Every retry sends the same rows under the same label.

use super::{Cause, Delivery, UNRECOGNISED_TRIES};
use crate::connection::{Done, Fault};
use crate::dialect::Dialect;
use crate::progress::Patience;
use crate::receipt::listing::LabelState;
use crate::receipt::plan::Word;
use crate::server::Server;
use crate::server::reply::{self, Reply};

/// How often to find a label held, with no word on its holder, before looking at the rows.
const SILENT_TRIES: u32 = 3;

pub(crate) struct Statement<'a> {
    pub(crate) database: &'a str,
    pub(crate) label: &'a str,
    pub(crate) sql: &'a str,
    /// How many rows the server must report, where that is known.
    pub(crate) rows: Option<u64>,
    /// An earlier run sent it, with no outcome.
    pub(crate) in_doubt: bool,
}

struct Courier<'a> {
    server: &'a Server,
    statement: &'a Statement<'a>,
    patience: Patience<'a>,
    /// An attempt of this run went unanswered, or was answered with an error that says nothing.
    unanswered: bool,
}

pub(crate) fn deliver(server: &Server, statement: &Statement<'_>) -> Delivery {
    let mut courier = Courier { server, statement, patience: server.patience(), unanswered: false };
    courier.run().unwrap_or_else(|cause| Delivery::Failed {
        cause,
        settled: !statement.in_doubt && !courier.unanswered,
    })
}

impl Courier<'_> {
    fn pause(&mut self, reason: &str) -> Result<(), Cause> {
        match self.patience.wait(reason).map_err(Cause::Error)? {
            true => Ok(()),
            false => Err(Cause::Other(format!(
                "gave up after {} s: {reason}; the same command resumes",
                self.server.timeout().as_secs()
            ))),
        }
    }

    fn ask(&self) -> Option<LabelState> {
        self.server.label_state(self.statement.database, self.statement.label)
    }

    fn send(&self) -> (Reply, Result<Done, Fault>) {
        let answer = self.server.session().and_then(|mut session| {
            let answer = session.execute(self.statement.sql);
            if matches!(
                reply::of_labelled(&answer, self.statement.label),
                Reply::Transient | Reply::Unknown | Reply::Unlabelled
            ) {
                session.move_on();
            }
            answer
        });
        (reply::of_labelled(&answer, self.statement.label), answer)
    }

    fn run(&mut self) -> Result<Delivery, Cause> {
        let (mut unrecognised, mut silent) = (0, 0);
        // Whether a commit under the label would be this run's.
        let mut ours = false;
        loop {
            let (reply, answer) = self.send();
            let reason = answer.as_ref().map_or_else(Fault::to_string, |done| done.info.clone());
            let state = match (&reply, answer) {
                (Reply::Committed { stored: Some(stored), .. }, Ok(done))
                    if done.warnings > 0
                        || self.statement.rows.is_some_and(|rows| rows != *stored) =>
                {
                    return Ok(Delivery::Short(*stored));
                }
                (Reply::Committed { visible: true, .. }, _) => {
                    return Ok(Delivery::Committed { duplicates: 0 });
                }
                (Reply::Committed { transaction, .. }, _) => {
                    self.unanswered = true;
                    return self.await_publication(*transaction, true);
                }
                (Reply::Refused { in_transaction }, Err(fault)) => {
                    let settled = *in_transaction || !(self.statement.in_doubt || self.unanswered);
                    return Ok(Delivery::Failed {
                        cause: Cause::Refused(self.server.explain_refusal(&fault)),
                        settled,
                    });
                }
                (Reply::Transient, _) => {
                    self.pause(&reason)?;
                    continue;
                }
                (Reply::Held(state), _) => {
                    self.unanswered = true;
                    state.or_else(|| self.ask())
                }
                (Reply::Unknown, answer) => {
                    (self.unanswered, ours) = (true, true);
                    unrecognised += u32::from(matches!(answer, Err(Fault::Server { .. })));
                    self.ask()
                }
                (Reply::Unlabelled, _) => {
                    self.unanswered = true;
                    return Err(Cause::Other(format!(
                        "the server answered {reason:?} instead of committing under our label, as group commit does; \
                         the rows may be in the table and were not sent again"
                    )));
                }
                (_, Err(fault @ Fault::Unreachable { .. })) => {
                    return Err(Cause::Error(fault.during("connect")));
                }
                _ => return Err(Cause::Other(reason)),
            };
            match state {
                Some(LabelState::Visible) => return Ok(committed(ours)),
                Some(LabelState::Committed | LabelState::Finished) => {
                    return self.await_publication(None, ours);
                }
                Some(LabelState::Running) => self.await_holder()?,
                _ if unrecognised == UNRECOGNISED_TRIES => return Err(Cause::Other(reason)),
                _ => {
                    silent += u32::from(matches!(reply, Reply::Held(_)));
                    if silent == SILENT_TRIES {
                        return Ok(Delivery::Undecided(Word::Held));
                    }
                    self.pause(&reason)?;
                }
            }
        }
    }

    /// Waits while the server says that the holder is running. If it cannot be asked, the next
    /// send is the question.
    fn await_holder(&mut self) -> Result<(), Cause> {
        loop {
            self.pause("an earlier attempt at this batch is still running")?;
            if self.ask() != Some(LabelState::Running) {
                return Ok(());
            }
        }
    }

    /// The batch is durable. Status 0 also promises that it can be read.
    fn await_publication(
        &mut self,
        transaction: Option<u64>,
        ours: bool,
    ) -> Result<Delivery, Cause> {
        loop {
            let state = match (transaction, self.server.dialect()) {
                (Some(id), Dialect::StarRocks) => {
                    self.server.transaction_state(self.statement.database, id)
                }
                _ => self.ask(),
            };
            // For an account that may not ask, Doris names the state when it refuses the label.
            let state = state.or_else(|| match self.server.dialect() {
                Dialect::Doris => {
                    if let (Reply::Held(state), _) = self.send() {
                        state
                    } else {
                        None
                    }
                }
                _ => None,
            });
            match state {
                Some(LabelState::Visible) => return Ok(committed(ours)),
                Some(LabelState::Committed | LabelState::Running) => {
                    self.pause("a batch is committed but cannot be read yet")?
                }
                _ => return Ok(Delivery::Undecided(Word::Committed)),
            }
        }
    }
}

fn committed(ours: bool) -> Delivery {
    if ours { Delivery::Committed { duplicates: 0 } } else { Delivery::Found }
}
