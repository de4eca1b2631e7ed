//! Reads a list. An item is always in the list, in this consumer's held list or in the journal.

use std::sync::LazyLock;

use bytes::Bytes;
use redis::{Script, aio::MultiplexedConnection};
use serde::{Deserialize, Serialize};
use tejo_connectors::broker::{READ_BYTES, unique_id};
use tejo_core::{Fence, Outbox, Result, Source, SourceStatus};
use tejo_formats::{Chunk, Message};

use crate::{
    client::{BLOCK, Client, error_code},
    options::{ListSourceOptions, Side},
};

static CLAIM: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("claim.lua")));
static STEP: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("list.lua")));

pub(crate) struct ListSource {
    client: Client,
    connection: Option<MultiplexedConnection>,
    /// The list, the held list, and the hash with `epoch`, `owner` and `released`.
    keys: [String; 3],
    side: &'static str,
    ends_when_empty: bool,
    /// The latest process to open the list under a name is its owner, and any earlier one stops.
    owner: String,
    fence: Fence,
    was_open: bool,
    position: Count,
    released: u64,
}

/// How many items have been given.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Count {
    /// Counting begins anew, in another epoch, if the server loses its data.
    epoch: String,
    given: u64,
}

/// What the server knows of a consumer.
struct Ledger {
    epoch: String,
    /// How many items have been deleted from the held list.
    released: u64,
    /// How many are in it.
    held: u64,
}

impl ListSource {
    pub(crate) fn new(client: Client, options: ListSourceOptions, ends_when_empty: bool) -> Self {
        let ListSourceOptions {
            list,
            consumer,
            side,
        } = options;
        Self {
            client,
            ends_when_empty,
            connection: None,
            keys: [
                list.to_owned(),
                format!("{list}:{consumer}:held"),
                format!("{list}:{consumer}:ledger"),
            ],
            side: if side == Some(Side::Right) {
                "RIGHT"
            } else {
                "LEFT"
            },
            owner: unique_id(),
            fence: Fence::default(),
            was_open: false,
            position: Count::default(),
            released: 0,
        }
    }

    /// Becomes the owner at the first `open`, and later only if the server has lost the ledger.
    ///
    /// It reads the owner, confirms that no later deployment has begun, and replaces the owner only
    /// if that is unchanged. A later deployment begins before it claims. So a node that freezes
    /// between these steps finds either the fence closed or the owner changed, and never takes the
    /// list from its successor.
    async fn claim(&self, connection: &mut MultiplexedConnection) -> Result<Ledger> {
        let [_, _, ledger] = &self.keys;
        loop {
            let found = redis::cmd("HGET")
                .arg(ledger)
                .arg("owner")
                .query_async::<Option<String>>(connection)
                .await;
            let found = found.map_err(|cause| self.client.failed(cause))?;
            self.fence.confirm().await?;
            let owner = found
                .as_ref()
                .filter(|_| self.was_open)
                .unwrap_or(&self.owner);
            let mut claim = CLAIM.key(&self.keys[..]);
            claim
                .arg(found.as_deref().unwrap_or_default())
                .arg(owner)
                .arg(unique_id());
            let claimed = claim
                .invoke_async(connection)
                .await
                .map_err(|cause| self.client.failed(cause))?;
            if let Some((epoch, released, held)) = claimed {
                return Ok(Ledger {
                    epoch,
                    released,
                    held,
                });
            }
        }
    }

    /// Deletes the held items before `safe`, and gets up to `wanted` more. It can be repeated, and
    /// so be dropped.
    async fn step(&mut self, safe: u64, wanted: usize) -> Result<Vec<Vec<u8>>> {
        let connection = self
            .connection
            .as_mut()
            .ok_or_else(|| self.client.closed())?;
        let mut step = STEP.key(&self.keys[..]);
        step.arg(&self.owner)
            .arg(self.side)
            .arg(safe)
            .arg(self.position.given)
            .arg(wanted)
            .arg(READ_BYTES);
        let reply = step.invoke_async(connection).await;
        if reply
            .as_ref()
            .is_err_and(|cause| error_code(cause).as_deref() == Some("TAKENOVER"))
        {
            // The new owner may be this pipeline's next deployment, and then nothing is wrong.
            self.fence.confirm().await?;
        }
        let items = reply.map_err(|cause| self.client.failed(cause))?;
        self.released = self.released.max(safe);
        Ok(items)
    }
}

impl Source for ListSource {
    type Record = Chunk;
    type Position = Count;

    fn fence(&mut self, fence: &Fence) {
        self.fence = fence.clone();
    }

    async fn open(&mut self, resume: Option<Count>) -> Result {
        let mut connection = self.client.connect().await?;
        let Ledger {
            epoch,
            released,
            held,
        } = self.claim(&mut connection).await?;
        // A server that went back to an older snapshot gives items again. Which ones cannot be
        // told, so all pass.
        let resume = resume.filter(|resume| {
            resume.epoch == epoch && (released..=released + held).contains(&resume.given)
        });
        let given = resume.map_or(released, |resume| resume.given);
        self.connection = Some(connection);
        self.position = Count { epoch, given };
        self.released = released;
        self.was_open = true;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let items = self
            .step(self.released, Chunk::messages_wanted(out))
            .await?;
        if !items.is_empty() {
            self.position.given += items.len() as u64;
            Chunk::push_messages(
                items
                    .into_iter()
                    .map(|item| Message::new(Bytes::from(item)))
                    .collect(),
                out,
            );
        } else if self.ends_when_empty {
            return Ok(SourceStatus::End);
        } else if let Some(connection) = &mut self.connection {
            // Moving an item to where it is waits for one without taking it.
            let list = &self.keys[0];
            let side = self.side;
            let mut wait = redis::cmd("BLMOVE");
            wait.arg(&[&**list, list, side, side][..])
                .arg(BLOCK.as_secs_f64());
            match wait.exec_async(connection).await {
                // A full server refuses even this move.
                Err(cause) if cause.code() == Some("OOM") => tokio::time::sleep(BLOCK).await,
                waited => waited.map_err(|cause| self.client.failed(cause))?,
            }
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Count {
        self.position.clone()
    }

    async fn commit(&mut self, safe: Count) -> Result {
        if safe.epoch == self.position.epoch
            && (self.released + 1..=self.position.given).contains(&safe.given)
        {
            self.step(safe.given, 0).await?;
        }
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.client.settings.endpoint.to_string()]
    }
}
