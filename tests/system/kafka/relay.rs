//! A TCP relay in front of a broker's listener, which stands for a network that fails.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use crate::{servers::free_port, support::*};

/// The key of the request SaslHandshake, which follows a request's length.
const SASL_HANDSHAKE: [u8; 2] = [0, 17];

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Pass,
    /// Connections stay open, and nothing gets through.
    Freeze,
    /// A connection is closed when it carries anything.
    Cut,
    /// A connection is closed when it begins to log in.
    CutLogins,
    /// The relay has been dropped.
    Closed,
}

pub struct Relay {
    pub port: u16,
    mode: Arc<Mutex<Mode>>,
}

fn copy(mut from: TcpStream, mut to: TcpStream, mode: &Mutex<Mode>) {
    let mode = || *mode.lock().unwrap();
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        while mode() == Mode::Freeze {
            std::thread::sleep(ms(10));
        }
        let is_login = buffer[..count].get(4..6) == Some(&SASL_HANDSHAKE);
        let is_cut =
            matches!(mode(), Mode::Cut | Mode::Closed) || mode() == Mode::CutLogins && is_login;
        if is_cut || to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = from.shutdown(Shutdown::Both);
    let _ = to.shutdown(Shutdown::Both);
}

impl Relay {
    pub fn to(target: u16) -> Self {
        let relay = Self {
            port: free_port(),
            mode: Arc::new(Mutex::new(Mode::Pass)),
        };
        let listener = TcpListener::bind(("127.0.0.1", relay.port)).unwrap();
        let mode = relay.mode.clone();
        std::thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| *mode.lock().unwrap() != Mode::Closed)
            {
                let Ok(broker) = TcpStream::connect(("127.0.0.1", target)) else {
                    continue;
                };
                for (from, to) in [
                    (client.try_clone().unwrap(), broker.try_clone().unwrap()),
                    (broker, client),
                ] {
                    to.set_nodelay(true).unwrap();
                    let mode = mode.clone();
                    std::thread::spawn(move || copy(from, to, &mode));
                }
            }
        });
        relay
    }

    pub fn set(&self, mode: Mode) {
        *self.mode.lock().unwrap() = mode;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set(Mode::Closed);
        // A last connection wakes the listener's thread.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
