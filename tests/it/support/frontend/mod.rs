//! A simulated Doris or StarRocks frontend: a real TCP server on loopback that stores rows,
//! keeps labels, and injects faults. The replay tests hold it to what real frontends answered.

mod block;
mod cast;
mod changes;
mod column;
mod condition;
mod definition;
mod delete;
mod explain;
mod fault;
mod grants;
mod insert;
mod limits;
mod packed;
mod partial;
mod partition;
mod planning;
mod printing;
mod processes;
mod publish;
mod scan;
mod select;
mod session;
pub(crate) mod state;
mod statements;
mod syntax;
mod table;
mod transaction;
mod using;
pub(crate) mod value;
mod views;
pub(crate) mod wire;

use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

pub(crate) use self::fault::Fault;
use self::state::State;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Personality {
    Doris,
    /// Its label error names no status, it denies SHOW TRANSACTION, and its casts are lenient.
    OldDoris,
    /// It words a used label in its own way, and lists no labels by prefix.
    CloudDoris,
    StarRocks,
    /// 2.5: it has no strict casts, and drops the fraction of a second.
    OldStarRocks,
    /// Shared-data: it has compute nodes and no backends.
    SharedStarRocks,
}

impl Personality {
    pub(crate) fn is_doris(self) -> bool {
        matches!(self, Self::Doris | Self::OldDoris | Self::CloudDoris)
    }
}

/// Picks the fault for a statement from its number, counted from 0, and from the label of an
/// INSERT or the text of another statement.
type Script = dyn Fn(usize, &str) -> Option<Fault> + Send + Sync;

pub(crate) struct Cluster {
    personality: Personality,
    state: Mutex<State>,
    script: Mutex<Option<Arc<Script>>>,
    change_script: Mutex<Option<Arc<Script>>>,
    /// Of each INSERT.
    latency: Mutex<Duration>,
}

impl Cluster {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fault(&self, number: usize, label: &str) -> Option<Fault> {
        let script = self.script.lock().unwrap().clone();
        script.and_then(|script| script(number, label))
    }

    fn change_fault(&self, number: usize, sql: &str) -> Option<Fault> {
        let script = self.change_script.lock().unwrap().clone();
        script.and_then(|script| script(number, sql))
    }
}

/// A port on loopback whose connections each get a thread, until this is dropped.
pub(crate) struct Listener {
    pub(crate) port: u16,
    closed: Arc<AtomicBool>,
}

impl Listener {
    pub(crate) fn start(handle: impl Fn(TcpStream) + Clone + Send + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Self {
            port: socket.local_addr().unwrap().port(),
            closed: Arc::default(),
        };
        let closed = Arc::clone(&listener.closed);
        thread::spawn(move || {
            for stream in socket
                .incoming()
                .flatten()
                .take_while(|_| !closed.load(Ordering::Relaxed))
            {
                let handle = handle.clone();
                thread::spawn(move || handle(stream));
            }
        });
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::Relaxed);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

pub(crate) struct Frontend {
    cluster: Arc<Cluster>,
    listener: Listener,
}

impl Frontend {
    pub(crate) fn start(personality: Personality) -> Self {
        let cluster = Arc::new(Cluster {
            personality,
            state: Mutex::default(),
            script: Mutex::default(),
            change_script: Mutex::default(),
            latency: Mutex::default(),
        });
        let served = Arc::clone(&cluster);
        Self {
            cluster,
            listener: Listener::start(move |stream| {
                _ = session::serve(stream, Arc::clone(&served))
            }),
        }
    }

    pub(crate) fn port(&self) -> u16 {
        self.listener.port
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.cluster.state()
    }

    /// Sets the faults of the INSERTs from now on, which are numbered from 0 again.
    pub(crate) fn script(
        &self,
        script: impl Fn(usize, &str) -> Option<Fault> + Send + Sync + 'static,
    ) {
        self.state().inserts.clear();
        *self.cluster.script.lock().unwrap() = Some(Arc::new(script));
    }

    /// Gives the INSERT with this number a fault, and no other.
    pub(crate) fn inject(&self, number: usize, fault: Fault) {
        self.script(move |seen, _| (seen == number).then(|| fault.clone()));
    }

    /// Sets the faults of each DELETE, TRUNCATE and COMMIT from now on, numbered from 0 again.
    pub(crate) fn script_changes(
        &self,
        script: impl Fn(usize, &str) -> Option<Fault> + Send + Sync + 'static,
    ) {
        self.state().change_statements.clear();
        *self.cluster.change_script.lock().unwrap() = Some(Arc::new(script));
    }

    /// Gives the DELETE, TRUNCATE or COMMIT with this number a fault, and no other.
    pub(crate) fn inject_change(&self, number: usize, fault: Fault) {
        self.script_changes(move |seen, _| (seen == number).then(|| fault.clone()));
    }

    /// Lets the statements that have arrived go on, as if their faults' delays were over.
    pub(crate) fn end_delays(&self) {
        self.state().delays_ended += 1;
    }

    /// How many statements have reached the delay of their fault, and have not ended.
    pub(crate) fn delayed(&self) -> usize {
        self.state()
            .processes
            .values()
            .filter(|process| process.is_delayed)
            .count()
    }

    pub(crate) fn slow_down(&self, per_insert: Duration) {
        *self.cluster.latency.lock().unwrap() = per_insert;
    }
}
