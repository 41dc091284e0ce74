//! A proxy on loopback that breaks the connection at a chosen statement.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::frontend::Listener;
use super::frontend::wire::read_frame;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mishap {
    CutBefore,
    CutHalfway,
    /// The server gets the statement, and the client no reply.
    CutAfter,
    DelayReply(Duration),
    /// The client gets an error in place of the server's reply.
    ErrorInstead,
    /// The client gets an error with this code, and the server nothing.
    Refuse(u16),
    /// The client gets an error with this code and message, and the server nothing.
    RefuseSaying(u16, &'static str),
    /// The client gets a result of one column with a row for each line, and the server nothing.
    AnswerLines(&'static str),
    /// The server gets the statement with the second text in place of the first.
    Rewrite(&'static str, &'static str),
}

/// Picks the mishap for a statement from its text. It may block, or do work of its own.
type Script = dyn Fn(&str) -> Option<Mishap> + Send + Sync;

/// Whether the statement sends a batch, in any form.
pub(crate) fn carries_rows(sql: &str) -> bool {
    let is_write =
        sql.starts_with("INSERT") || sql.starts_with("LOAD") || sql.ends_with("FROM STDIN");
    is_write && !sql.contains("rowferry_labels")
}

/// Whether a query has a statement with one of these starts. It may come after a setting.
pub(crate) fn has_statement(sql: &str, starts: &[&str]) -> bool {
    let mut statements = sql.split(';').map(str::trim_start);
    statements.any(|statement| starts.iter().any(|start| statement.starts_with(start)))
}

/// A script with one mishap, for the statement that is the `nth`, from 0, to start with `prefix`.
pub(super) fn at_nth(
    prefix: &'static str,
    nth: usize,
    mishap: Mishap,
) -> impl Fn(&str) -> Option<Mishap> {
    let seen = Mutex::new(0..);
    move |sql| {
        (sql.starts_with(prefix) && seen.lock().unwrap().next() == Some(nth)).then_some(mishap)
    }
}

/// `start` and `once` speak MySQL's protocol. `Db::proxy` picks the protocol of its server.
pub(crate) struct Proxy(Listener);

impl Proxy {
    pub(crate) fn start(
        server_port: u16,
        script: impl Fn(&str) -> Option<Mishap> + Send + Sync + 'static,
    ) -> Self {
        let script: Arc<Script> = Arc::new(script);
        Self(Listener::start(move |client| {
            let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
            _ = relay(&client, &server, &*script);
            _ = (
                client.shutdown(Shutdown::Both),
                server.shutdown(Shutdown::Write),
            );
        }))
    }

    /// Gives one mishap to the statement that is the `nth`, from 0, to start with `prefix`.
    pub(crate) fn once(server_port: u16, prefix: &'static str, nth: usize, mishap: Mishap) -> Self {
        Self::start(server_port, at_nth(prefix, nth, mishap))
    }

    /// As `start`, for PostgreSQL's protocol.
    pub(super) fn postgres(
        server_port: u16,
        script: impl Fn(&str) -> Option<Mishap> + Send + Sync + 'static,
    ) -> Self {
        Self(super::postgres_proxy::with_mishaps(server_port, script))
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.port
    }
}

/// The packets of one reply, each with its length and its number.
fn framed(payloads: &[Vec<u8>]) -> Vec<u8> {
    let mut reply = Vec::new();
    for (payload, number) in payloads.iter().zip(1_u8..) {
        reply.extend(&payload.len().to_le_bytes()[..3]);
        reply.push(number);
        reply.extend(payload);
    }
    reply
}

fn refusal(code: u16, message: &str) -> Vec<u8> {
    framed(&[[
        &[0xff][..],
        &code.to_le_bytes(),
        b"#HY000",
        message.as_bytes(),
    ]
    .concat()])
}

fn result_of_lines(text: &str) -> Vec<u8> {
    const TEXT_COLUMN: &[u8] = b"\x03def\0\0\0\x04line\0\x0c\x21\0\xff\0\0\0\xfd\0\0\0\0\0";
    const END: &[u8] = &[0xfe, 0, 0, 0, 0];

    let mut payloads = vec![vec![1], TEXT_COLUMN.to_vec(), END.to_vec()];
    for line in text.lines() {
        let length = u16::try_from(line.len()).unwrap().to_le_bytes();
        payloads.push([&[0xfc][..], &length, line.as_bytes()].concat());
    }
    payloads.push(END.to_vec());

    framed(&payloads)
}

fn relay(mut client: &TcpStream, mut server: &TcpStream, script: &Script) -> io::Result<()> {
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let for_reply = Arc::new(Mutex::new(None));
    let (mut from, mut to, pending) = (
        server.try_clone()?,
        client.try_clone()?,
        Arc::clone(&for_reply),
    );
    thread::spawn(move || {
        while let Ok(mut frame) = read_frame(&mut from) {
            let mishap = pending.lock().unwrap().take();
            match mishap {
                Some(Mishap::CutAfter) => break,
                Some(Mishap::DelayReply(delay)) => thread::sleep(delay),
                Some(Mishap::ErrorInstead) => {
                    frame = [&[22, 0, 0, 1, 0xff, 0x51, 0x04][..], b"#HY000Unknown error"].concat()
                }
                _ => {}
            }
            _ = to.write_all(&frame);
        }
        to.shutdown(Shutdown::Both)
    });
    loop {
        let frame = read_frame(&mut client)?;
        let is_query = frame[3..].starts_with(&[0, 3]);
        match is_query
            .then(|| script(&String::from_utf8_lossy(&frame[5..])))
            .flatten()
        {
            Some(Mishap::CutBefore) => return Ok(()),
            Some(Mishap::CutHalfway) => return server.write_all(&frame[..frame.len() / 2]),
            Some(Mishap::Refuse(code)) => {
                client.write_all(&refusal(code, "No"))?;
                continue;
            }
            Some(Mishap::RefuseSaying(code, message)) => {
                client.write_all(&refusal(code, message))?;
                continue;
            }
            Some(Mishap::AnswerLines(text)) => {
                client.write_all(&result_of_lines(text))?;
                continue;
            }
            Some(Mishap::Rewrite(old, new)) => {
                let payload = String::from_utf8_lossy(&frame[4..]).replace(old, new);
                let header = &payload.len().to_le_bytes()[..4];
                server.write_all(&[header, payload.as_bytes()].concat())?;
                continue;
            }
            mishap => *for_reply.lock().unwrap() = mishap,
        }
        server.write_all(&frame)?;
    }
}
