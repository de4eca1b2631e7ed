//! How many items of a list, or entries of a stream, a source has yet to read.
//!
//! Each probe shares its source's connection, and asks with one command of constant cost.

use std::collections::HashMap;

use redis::{Value, aio::MultiplexedConnection};
use tejo_core::{Error, Lag, LagProbe};

pub(crate) fn list_probe(mut connection: MultiplexedConnection, list: &str) -> LagProbe {
    let command = redis::cmd("LLEN").arg(list).take();
    LagProbe::new(async move || {
        let length = command.query_async(&mut connection).await;
        Ok(Lag::messages(length.map_err(Error::retryable)?))
    })
}

/// Redis counts a group's lag from version 7 on. It cannot while entries that the group has not
/// read are deleted.
pub(crate) fn stream_probe(
    mut connection: MultiplexedConnection,
    stream: &str,
    group: &str,
) -> LagProbe {
    let command = redis::cmd("XINFO").arg("GROUPS").arg(stream).take();
    let name = Value::BulkString(group.as_bytes().to_vec());
    LagProbe::new(async move || {
        let reply = command.query_async(&mut connection).await;
        let groups: Vec<HashMap<String, Value>> = reply.map_err(Error::retryable)?;
        let own = groups.iter().find(|group| group.get("name") == Some(&name));
        match own.and_then(|group| group.get("lag")) {
            Some(&Value::Int(lag)) => Ok(Lag::messages(lag.max(0) as u64)),
            _ => Err(Error::retryable("the server does not know the group's lag")),
        }
    })
}
