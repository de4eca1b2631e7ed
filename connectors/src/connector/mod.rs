//! The trait that a connector implements, and the registry in which endpoints find theirs.

mod batch_sink;
mod endpoint;
mod info;
mod registry;
mod request;
mod sink;
mod source;

pub(crate) use endpoint::is_special;
pub use endpoint::{Endpoint, IntoEndpoint, Server, confine, is_about_endpoint, without_passwords};
pub use info::{ConnectorInfo, Scheme};
pub use registry::{Shipped, connectors, format_options, register};
pub use request::{Request, peek_options, read_options};
pub use sink::AnySink;
pub(crate) use sink::SinkSettings;
pub use source::{AnySource, SourceContext};
use tejo_core::{Error, Result};

/// Makes the sources and sinks for the endpoints of some URL schemes.
///
/// After [`register`], every app of the program takes those endpoints, with all formats, and the
/// connector's options appear in the help and in the web form.
///
/// `source` and `sink` are also called only to check an endpoint, and their result is then dropped.
/// So they must not connect or touch a file: that is for [`Source::open`](tejo_core::Source::open)
/// and [`Sink::open`](tejo_core::Sink::open).
#[allow(unused_variables)]
pub trait Connector: Send + Sync + 'static {
    /// The connector's name, schemes and options.
    fn info(&self) -> ConnectorInfo;

    /// The source that reads the request's endpoint.
    fn source(&self, request: &mut Request) -> Result<AnySource> {
        let endpoint = request.endpoint();
        Err(Error::usage(format!(
            "`{endpoint}` is only a sink; give a path or another URL"
        )))
    }

    /// The sink that writes to the request's endpoint.
    fn sink(&self, request: &mut Request) -> Result<AnySink> {
        let endpoint = request.endpoint();
        Err(Error::usage(format!(
            "`{endpoint}` is only a source; give a path or a URL"
        )))
    }

    /// Fails if someone who submits a job to a server may not give this option.
    ///
    /// The server itself checks the endpoint's hosts, its path, and options of the type
    /// [`FilePath`](crate::FilePath). Refuse here whatever else would reach a host or a file.
    fn allow_on_server(&self, endpoint: &Endpoint, option: &str) -> Result {
        Ok(())
    }
}
