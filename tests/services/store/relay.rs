//! Stands between Writgate and the test's PostgreSQL, and plays a bad network.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Network {
    Good,
    /// Connections stay open, and nothing passes.
    Hung,
    /// Every connection is closed.
    Down,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loss {
    /// The statements that end a transaction never reach the database.
    Commit,
    /// The database commits, and its reply is lost.
    Reply,
}

struct State {
    network: Network,
    /// What the next commit loses, and how the network is afterwards.
    next: Option<(Loss, Network)>,
}

pub(super) struct Relay {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub(super) fn to(database: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { network: Network::Good, next: None }));
        let relay = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", database)) else { return };
                let (client, server) = (Arc::new(client), Arc::new(server));
                for (from, to, loss) in
                    [(client.clone(), server.clone(), Loss::Commit), (server, client, Loss::Reply)]
                {
                    let state = state.clone();
                    thread::spawn(move || carry(&from, &to, loss, &state));
                }
            }
        });
        relay
    }

    pub(super) fn set(&self, network: Network) {
        self.state.lock().network = network;
    }

    pub(super) fn lose_next(&self, loss: Loss, afterwards: Network) {
        self.state.lock().next = Some((loss, afterwards));
    }

    pub(super) fn has_lost_it(&self) -> bool {
        self.state.lock().next.is_none()
    }
}

/// `loss` is the one that can happen in this direction.
fn carry(mut from: &TcpStream, mut to: &TcpStream, loss: Loss, state: &Mutex<State>) {
    // A commit travels with its hint to the other nodes, and is answered with its tag.
    let mark: &[u8] =
        if loss == Loss::Commit { b"\0\0\0\x08writgate" } else { b"C\0\0\0\x0bCOMMIT\0" };
    let mut buffer = vec![0; 1 << 20];
    to.set_nodelay(true).unwrap();
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let bytes = &buffer[..count];
        while state.lock().network == Network::Hung {
            thread::sleep(Duration::from_millis(10));
        }
        let mut now = state.lock();
        let is_marked = bytes.windows(mark.len()).any(|window| window == mark);
        if let Some((_, afterwards)) = now.next.take_if(|(next, _)| *next == loss && is_marked) {
            now.network = afterwards;
            break;
        }
        let is_down = now.network == Network::Down;
        drop(now);
        if is_down || to.write_all(bytes).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
