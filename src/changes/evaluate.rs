//! Asks the server for many values at once, and finds those that it fails on.

use crate::model::error::Result;
use crate::server::Server;
use crate::server::evaluation::{Answers, Ask, MOST_ASKS};

/// Each failure costs several questions to find, so only so many are looked for.
const MOST_FAILURES: u32 = 100;

#[derive(Clone)]
pub(super) enum Answer {
    Text(String),
    Null,
    Unknown,
}

pub(super) struct Evaluator<'a> {
    pub(super) server: &'a dyn Server,
    failures: u32,
    pub(super) is_supported: bool,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(server: &'a dyn Server) -> Self {
        Self {
            server,
            failures: 0,
            is_supported: true,
        }
    }

    /// One answer for each, in their order.
    pub(super) fn answer(&mut self, asks: &[Ask<'_>]) -> Result<Vec<Answer>> {
        let mut answers = Vec::with_capacity(asks.len());
        for chunk in asks.chunks(MOST_ASKS) {
            self.add_answers(chunk, &mut answers)?;
        }
        Ok(answers)
    }

    fn add_answers(&mut self, asks: &[Ask<'_>], answers: &mut Vec<Answer>) -> Result<()> {
        match self.server.evaluate(asks)? {
            Answers::Given(texts) if texts.len() == asks.len() => {
                answers.extend(
                    texts
                        .into_iter()
                        .map(|text| text.map_or(Answer::Null, Answer::Text)),
                );
                return Ok(());
            }
            Answers::Unsupported => self.is_supported = false,
            _ if asks.len() > 1 && self.failures < MOST_FAILURES => {
                let (first, second) = asks.split_at(asks.len() / 2);
                self.add_answers(first, answers)?;
                return self.add_answers(second, answers);
            }
            _ => self.failures += 1,
        }

        answers.resize(answers.len() + asks.len(), Answer::Unknown);
        Ok(())
    }
}
