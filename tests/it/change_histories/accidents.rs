//! Kills a run, or cuts its connection, at one of the statements that write.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::support::db::Db;
use crate::support::frontend::Fault;
use crate::support::proxy::{Mishap, Proxy, has_statement};
use crate::support::run::Outcome;
use crate::support::servers::eventually;

const WRITES: [&str; 6] = ["INSERT", "UPDATE", "DELETE", "LOAD", "COPY", "COMMIT"];

#[derive(Clone, Copy, Debug)]
pub(super) struct Accident {
    /// The starts of the statements that it may befall.
    targets: &'static [&'static str],
    /// How many of those pass first.
    spared: usize,
    kills: bool,
    /// Without one, the statement of a killed run reaches the server after its client has died.
    mishap: Option<Mishap>,
    /// How long a simulated frontend then takes for each statement, which so outlives its client.
    delay: Duration,
}

impl Accident {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let kills = rng.u8(..3) > 0;
        let mishap = if kills {
            (rng.u8(..3) == 0).then_some(Mishap::CutBefore)
        } else {
            rng.choice([Mishap::CutBefore, Mishap::CutHalfway, Mishap::CutAfter])
        };

        let is_at_commit = rng.u8(..4) == 0;
        Self {
            targets: if is_at_commit { &["COMMIT"] } else { &WRITES },
            spared: if is_at_commit { 0 } else { rng.usize(..4) },
            kills,
            mishap,
            delay: Duration::from_millis(rng.choice([0, 30, 400]).unwrap()),
        }
    }
}

#[derive(Default)]
struct Plot {
    accident: Option<Accident>,
    /// The proxy holds a statement back until the run is dead.
    is_kill_due: bool,
}

/// The way to the server for all runs of a history. A journal belongs to one port.
pub(super) struct Road {
    proxy: Proxy,
    plot: Arc<Mutex<Plot>>,
}

fn befall(plot: &Mutex<Plot>, sql: &str) -> Option<Mishap> {
    let mut state = plot.lock().unwrap();
    let accident = state.accident.as_mut()?;
    if !has_statement(sql, accident.targets) {
        return None;
    }
    if accident.spared > 0 {
        accident.spared -= 1;
        return None;
    }

    let accident = state.accident.take()?;
    state.is_kill_due = accident.kills;
    drop(state);

    eventually("the run is dead", || !plot.lock().unwrap().is_kill_due);
    accident.mishap
}

impl Road {
    pub(super) fn to(db: &Db) -> Self {
        let plot = Arc::new(Mutex::new(Plot::default()));
        let for_proxy = Arc::clone(&plot);
        Self {
            proxy: db.proxy(move |sql| befall(&for_proxy, sql)),
            plot,
        }
    }

    pub(super) fn run(&self, db: &Db, line: &str, accident: Option<Accident>) -> Outcome {
        self.plot.lock().unwrap().accident = accident;
        if db.is_warehouse()
            && let Some(accident) = accident
        {
            slow_down(db, Some(accident.delay));
        }

        let line = format!("{line} --url {}", db.url_through(self.proxy.port()));
        let mut child = db.command(&line).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if self.plot.lock().unwrap().is_kill_due {
                child.kill().unwrap();
            }
            sleep(Duration::from_millis(2));
        }

        *self.plot.lock().unwrap() = Plot::default();
        Outcome::after(child)
    }
}

/// Has a simulated frontend take so long to run or to publish each write from now on.
pub(super) fn slow_down(db: &Db, delay: Option<Duration>) {
    let fault = move |number: usize| {
        if number.is_multiple_of(2) {
            delay.map(Fault::Slow)
        } else {
            delay.map(Fault::SlowPublish)
        }
    };

    db.frontend().script(move |number, _| fault(number));
    db.frontend().script_changes(move |number, _| fault(number));
}
