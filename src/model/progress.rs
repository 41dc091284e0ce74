//! How a running load talks to its caller: events out, a cancel flag in, and bounded waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::model::error::{Error, Result};

const SHORTEST_DELAY: Duration = Duration::from_millis(20);
const LONGEST_DELAY: Duration = Duration::from_secs(3);
/// How often a wait looks whether the load was cancelled.
const CANCEL_POLL: Duration = Duration::from_millis(50);

/// Something that a running load tells its observer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// This much of a query's result has been read.
    Fetching {
        /// Rows read.
        rows: u64,
    },
    /// The checking pass has read this much.
    Checking {
        /// Records read.
        rows: u64,
        /// Bytes read.
        bytes: u64,
        /// Bytes in all inputs.
        total_bytes: u64,
    },
    /// The comparison with the table has read this much.
    Comparing {
        /// Rows read, of the table and of the inputs.
        rows: u64,
    },
    /// This much has been committed.
    Sending {
        /// Rows committed.
        rows: u64,
        /// Bytes of values committed.
        bytes: u64,
        /// Bytes of values to commit.
        total_bytes: u64,
    },
    /// A batch was committed.
    Committed {
        /// Its label.
        label: &'a str,
        /// Its file and lines.
        place: &'a str,
    },
    /// A check by key has found a row that a load would change.
    Differs {
        /// `insert`, `update` or `delete`.
        action: &'a str,
        /// The row's key, as `id = 7`.
        key: &'a str,
        /// The columns that an update would change, or an empty text.
        columns: &'a str,
    },
    /// The load is waiting, for this reason.
    Waiting(&'a str),
    /// The server lacks something that keeps a load safe, such as TLS or a lock.
    Warning(&'a str),
}

pub(crate) type Observer = dyn Fn(Event<'_>) + Send + Sync;

/// The caller's means to watch a load and to cancel it.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) observer: Option<Arc<Observer>>,
    pub(crate) cancel: Arc<AtomicBool>,
}

impl Hooks {
    pub(crate) fn tell(&self, event: Event<'_>) {
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }

    /// Fails if the caller has cancelled the load.
    pub(crate) fn proceed(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    /// Sleeps for this long, unless the load is cancelled meanwhile.
    fn sleep(&self, duration: Duration) -> Result<()> {
        let until = Instant::now() + duration;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            self.proceed()?;
            thread::sleep(left.min(CANCEL_POLL));
        }
        Ok(())
    }

    pub(crate) fn backoff(&self, limit: Duration) -> Backoff<'_> {
        let delays = ExponentialBuilder::new()
            .with_min_delay(SHORTEST_DELAY)
            .with_max_delay(LONGEST_DELAY)
            .with_jitter()
            .without_max_times()
            .build();

        Backoff {
            hooks: self,
            delays,
            limit,
            first_wait: None,
        }
    }
}

/// Back-off between the tries of one thing. The limit counts from the first wait.
pub(crate) struct Backoff<'a> {
    hooks: &'a Hooks,
    delays: ExponentialBackoff,
    limit: Duration,
    first_wait: Option<Instant>,
}

impl Backoff<'_> {
    /// Sleeps before the next try, or returns false because the time is up.
    pub(crate) fn wait(&mut self, reason: &str) -> Result<bool> {
        let waited = self.first_wait.get_or_insert_with(Instant::now).elapsed();
        let Some(left) = self.limit.checked_sub(waited) else {
            return Ok(false);
        };

        self.hooks.tell(Event::Waiting(reason));
        let delay = self.delays.next().unwrap_or(left);
        self.hooks.sleep(delay.min(left))?;
        Ok(true)
    }
}
