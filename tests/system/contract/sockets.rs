//! Fixtures of the other end of a TCP connection, and of a client of `api://`.

use std::{
    any::Any,
    fs,
    io::{ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
};

use tejo::{
    Handle,
    connector::contract::{Claim, Fixture, Guarantee},
    web::Server,
};

use super::{join_lines, split_lines};
use crate::{served::request, servers::free_port, support::wait_until};

/// A port to which the pipeline connects.
#[derive(Default)]
pub struct TcpPeer {
    port: u16,
    listener: Option<TcpListener>,
    /// All that have been accepted, oldest first.
    connections: Vec<Connection>,
}

struct Connection {
    /// `None` once either side has closed it.
    stream: Option<TcpStream>,
    received: Vec<u8>,
}

impl TcpPeer {
    fn listen_anew(&mut self) -> String {
        self.port = free_port();
        self.connections.clear();
        self.listen();
        format!("tcp://127.0.0.1:{}", self.port)
    }

    fn listen(&mut self) {
        let listener = TcpListener::bind(("127.0.0.1", self.port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        self.listener = Some(listener);
    }

    /// Takes the connections and the bytes that have arrived, without waiting.
    fn poll(&mut self) {
        while let Ok((stream, _)) = self.listener.as_ref().unwrap().accept() {
            self.connections.push(Connection {
                stream: Some(stream),
                received: Vec::new(),
            });
        }
        for connection in &mut self.connections {
            let Some(stream) = &mut connection.stream else {
                continue;
            };
            stream.set_nonblocking(true).unwrap();
            match stream.read_to_end(&mut connection.received) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    stream.set_nonblocking(false).unwrap();
                }
                _ => connection.stream = None,
            }
        }
    }

    fn open_stream(&mut self) -> Option<&mut TcpStream> {
        self.poll();
        self.connections.last_mut()?.stream.as_mut()
    }
}

impl Fixture for TcpPeer {
    fn source(&mut self, _: &Path) -> Option<Claim> {
        let endpoint = self.listen_anew() + "?follow";
        Some(Claim::new(endpoint, Guarantee::AtMostOnce))
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        wait_until("the source connects", || self.open_stream().is_some());
        let stream = self.open_stream().unwrap();
        stream.write_all(&join_lines(messages)).unwrap();
    }

    fn sink(&mut self, _: &Path) -> Option<Claim> {
        Some(Claim::new(self.listen_anew(), Guarantee::BestEffort))
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        self.poll();
        self.connections
            .iter()
            .flat_map(|connection| split_lines(&connection.received))
            .collect()
    }

    fn outage(&mut self, meanwhile: impl FnOnce()) {
        self.listener = None;
        for connection in &mut self.connections {
            connection.stream = None;
        }
        meanwhile();
        self.listen();
    }
}

/// The file in which the pipeline's process leaves the address of its server.
const URL_FILE: &str = "url";

/// Posts each request twice, as a client does that has missed the answer.
#[derive(Default)]
pub struct ApiClient {
    folder: PathBuf,
    requests_sent: usize,
}

impl Fixture for ApiClient {
    fn source(&mut self, folder: &Path) -> Option<Claim> {
        self.folder = folder.to_owned();
        Some(Claim::new("api://", Guarantee::ExactlyOnce))
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        self.requests_sent += 1;
        let key = self.requests_sent.to_string();
        let server = fs::read_to_string(self.folder.join(URL_FILE)).unwrap();
        let url = format!("{server}/api/v1/pipelines/contract/sources/in");
        let body = join_lines(messages);
        for _ in 0..2 {
            wait_until("the request is taken", || {
                let reply = request("POST", &url, &[("idempotency-key", &key)], &body).unwrap();
                assert!(matches!(reply.status, 200 | 429), "{}", reply.text);
                reply.status == 200
            });
        }
    }

    fn on_start(pipeline: &Handle, folder: &Path) -> tejo::Result<Box<dyn Any>> {
        let server = Server::new().listen("127.0.0.1:0").start()?;
        server.show(pipeline);
        fs::write(folder.join(URL_FILE), server.url())?;
        Ok(Box::new(server))
    }
}
