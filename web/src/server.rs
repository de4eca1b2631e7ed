//! Starts and stops the HTTP server, on threads of its own.

use std::{
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    path::PathBuf,
    sync::{Arc, mpsc},
    thread::JoinHandle,
};

use actix_web::{
    App, HttpMessage, HttpServer,
    dev::{ServerHandle, Service},
    middleware::DefaultHeaders,
    web::Data,
};
use futures_util::future::Either;
use tejo_core::{Error, Handle, Result};

use crate::{
    Apps, ServerConfig,
    front::Front,
    guard::{Guard, HEADERS},
    routes, sampler, tls,
    workshop::Workshop,
};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7878";
const SHORTEST_TOKEN: usize = 16;

/// Serves the live graph, the API and the metrics of a running pipeline on loopback, at port 7878
/// if that is free.
///
/// ```
/// # use tejo::prelude::*;
/// # let pipeline = Pipeline::new("example");
/// # pipeline.source("in", items([1])).discard("out");
/// let handle = pipeline.start()?;
/// println!("see {}", tejo::web::show(&handle)?.url());
/// handle.wait()?;
/// # Ok::<(), tejo::Error>(())
/// ```
pub fn show(pipeline: &Handle) -> Result<Serving> {
    let serving = Server::new().start()?;
    serving.show(pipeline);
    Ok(serving)
}

/// The settings of a server, where [`show`] is not enough.
#[derive(Default)]
#[must_use]
pub struct Server {
    address: Option<String>,
    guard: Guard,
    tls: Option<(PathBuf, PathBuf)>,
    apps: Option<(Box<dyn Apps>, ServerConfig)>,
}

impl Server {
    /// One on loopback, at port 7878 if that is free, with no token.
    pub fn new() -> Self {
        Self::default()
    }

    /// Listens at `HOST:PORT`. Any address but loopback needs a token.
    pub fn listen(self, address: &str) -> Self {
        Self {
            address: Some(address.to_owned()),
            ..self
        }
    }

    /// Requests must have this as their bearer token. It has at least 16 characters.
    pub fn token(mut self, token: &str) -> Self {
        self.guard.token = Some(token.to_owned());
        self
    }

    /// A token that may look, and change nothing.
    pub fn read_token(mut self, token: &str) -> Self {
        self.guard.read_token = Some(token.to_owned());
        self
    }

    /// A name by which it is reached. Requests for any other name than `localhost` or an address
    /// are refused.
    pub fn host_name(mut self, name: &str) -> Self {
        self.guard.host_names.push(name.to_owned());
        self
    }

    /// Serves HTTPS, with a certificate chain and its key in PEM files.
    pub fn tls(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self {
            tls: Some((certificate.into(), key.into())),
            ..self
        }
    }

    /// Lets it start apps.
    #[doc(hidden)]
    pub fn apps(self, apps: impl Apps, premises: ServerConfig) -> Self {
        Self {
            apps: Some((Box::new(apps), premises)),
            ..self
        }
    }

    fn bind(&mut self) -> Result<TcpListener> {
        let given = self.address.as_deref().unwrap_or(DEFAULT_ADDRESS);
        let address = given
            .to_socket_addrs()
            .ok()
            .and_then(|mut found| found.next());
        let address = address.ok_or_else(|| {
            Error::usage(format!(
                "`{given}` is no address; write it as 127.0.0.1:7878"
            ))
        })?;
        let tokens: Vec<_> = self
            .guard
            .token
            .iter()
            .chain(&self.guard.read_token)
            .collect();
        if tokens.is_empty() && !address.ip().is_loopback() {
            return Err(Error::usage(format!(
                "others can reach {address}, so it needs a token; set TEJO_TOKEN or give \
                 `--token-file`"
            )));
        }
        if tokens.iter().any(|token| {
            token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic())
        }) {
            return Err(Error::usage(format!(
                "a token needs {SHORTEST_TOKEN} or more letters, digits or signs; try `openssl \
                 rand -hex 16`"
            )));
        }
        if matches!(tokens[..], [first, second] if first == second) {
            return Err(Error::usage(
                "the read-only token is the same as the other; choose another",
            ));
        }
        self.guard.is_loopback = address.ip().is_loopback();
        self.guard
            .host_names
            .extend(given.rsplit_once(':').map(|(name, _)| name.to_owned()));
        let any_port = |cause| {
            if self.address.is_none() {
                TcpListener::bind((address.ip(), 0))
            } else {
                Err(cause)
            }
        };
        let bound = TcpListener::bind(address).or_else(any_port);
        bound.map_err(|cause| {
            Error::permanent(format!(
                "cannot listen on {address}: {cause}; choose another address"
            ))
        })
    }

    /// Starts it, and returns once it listens. It may be called inside an async runtime.
    pub fn start(mut self) -> Result<Serving> {
        let tls = self
            .tls
            .as_ref()
            .map(|(certificate, key)| tls::server_config(certificate, key))
            .transpose()?;
        let listener = self.bind()?;
        let address = listener.local_addr()?;
        let is_secure = tls.is_some();
        let guard = self.guard;
        let cluster = self
            .apps
            .as_ref()
            .and_then(|(_, premises)| premises.cluster.clone());
        let front = Arc::new(Front::new(
            self.apps
                .map(|(apps, premises)| Workshop::open(apps, &premises))
                .transpose()?,
            cluster,
        ));
        let shared = front.clone();
        let (ready, started) = mpsc::channel();
        let serve = async move || {
            let front = shared.clone();
            let server = HttpServer::new(move || {
                let guard = guard.clone();
                let headers = HEADERS
                    .into_iter()
                    .fold(DefaultHeaders::new(), DefaultHeaders::add);
                let app = App::new()
                    .app_data(Data::from(shared.clone()))
                    .configure(routes::configure);
                let guarded = app.wrap_fn(move |request, routes| match guard.admit(&request) {
                    Ok(access) => {
                        request.extensions_mut().insert(access);
                        Either::Left(routes.call(request))
                    }
                    Err(problem) => Either::Right(std::future::ready(Ok(
                        request.into_response(problem.response())
                    ))),
                });
                guarded.wrap(headers)
            });
            // One thread answers all requests, so that no number of them can take more than a core
            // from pipelines.
            let server = server
                .workers(1)
                .worker_max_blocking_threads(16)
                .max_connections(1000)
                .tcp_nodelay(true);
            let server = server
                .disable_signals()
                .shutdown_timeout(2)
                .h1_allow_half_closed(false);
            let server = match tls {
                Some(tls) => server.listen_rustls_0_23(listener, tls)?,
                None => server.listen(listener)?,
            };
            front.start().await?;
            let server = server.run();
            let _ = ready.send(server.handle());
            actix_rt::spawn(sampler::run(front.clone()));
            let served = server.await;
            front.shut_down().await;
            Ok(served?)
        };
        let thread = std::thread::Builder::new()
            .name("tejo-web".into())
            .spawn(|| actix_rt::System::new().block_on(serve()))?;
        match started.recv() {
            Ok(server) => Ok(Serving {
                address,
                is_secure,
                front,
                server,
                thread,
            }),
            Err(_) => Err(join(thread)
                .err()
                .unwrap_or_else(|| Error::permanent("the server ended as it started"))),
        }
    }
}

fn join(thread: JoinHandle<Result>) -> Result {
    thread
        .join()
        .unwrap_or_else(|_| Err(Error::permanent("the server's thread panicked")))
}

/// A server that is running. Dropping this leaves it running.
pub struct Serving {
    address: SocketAddr,
    is_secure: bool,
    front: Arc<Front>,
    server: ServerHandle,
    thread: JoinHandle<Result>,
}

impl Serving {
    /// Where its pages are, such as `http://127.0.0.1:7878`.
    pub fn url(&self) -> String {
        format!(
            "http{s}://{address}",
            s = if self.is_secure { "s" } else { "" },
            address = self.address
        )
    }

    /// Shows a pipeline, in place of any earlier one of that name. Its pages can stop it, but not
    /// start it again.
    pub fn show(&self, pipeline: &Handle) {
        self.front.registry().watch(pipeline);
    }

    /// Stops serving, and blocks until that is done. The pipelines that it was shown go on.
    pub fn stop(self) -> Result {
        self.front.close();
        drop(self.server.stop(true));
        join(self.thread)
    }
}
