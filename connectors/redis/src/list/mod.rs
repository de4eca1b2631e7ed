//! Reads a list.
//!
//! For the list `K`, each consumer has two more keys on the server. Later versions and running
//! pipelines rely on their names and fields, which therefore must not change.
//!
//! - `K:CONSUMER:held`, the *held list*, has the items that were taken from `K` and may not be in
//!   the journal yet.
//! - `K:CONSUMER:ledger`, the *consumer state*, is a hash. Its `owner` is the process that may
//!   read, `released` counts the items that were deleted from the held list, and `epoch` is a
//!   random id that is new if the server has lost the hash.
//!
//! # Invariants
//!
//! - An item is always in the list, in the held list or in the journal.
//! - Within an epoch, items are numbered from 0 in the order in which they were moved. So the
//!   number of items in the journal says which held items must be emitted again.
//! - Only the owner moves or deletes items. The latest process to open the list under a consumer's
//!   name is the owner, and any earlier one stops.

use std::sync::LazyLock;

use bytes::Bytes;
use redis::{Script, ScriptInvocation, aio::MultiplexedConnection};
use serde::{Deserialize, Serialize};
use tejo_connectors::broker::{READ_BYTES, unique_id};
use tejo_core::{Fence, LagProbe, Outbox, Result, Source, SourceStatus};
use tejo_formats::{Chunk, Message};

use crate::{
    client::{BLOCK_TIMEOUT, Client},
    errors::error_code,
    lag::list_probe,
    options::{ListSourceOptions, Side},
};

// Servers know a script by the hash of its text, comments included.
static CLAIM: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("claim.lua")));
static STEP: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("step.lua")));

pub(crate) struct ListSource {
    client: Client,
    connection: Option<MultiplexedConnection>,
    keys: ListKeys,
    /// The end of the list that items are taken from, as Redis spells it.
    side: &'static str,
    ends_when_empty: bool,
    /// The id by which this process is known as the owner.
    owner_id: String,
    fence: Fence,
    /// Whether `open` has succeeded in this process.
    was_open: bool,
    position: ListPosition,
    /// The number of items that are known to be deleted from the held list.
    released_count: u64,
}

struct ListKeys {
    list: String,
    held_list: String,
    consumer_state: String,
}

impl ListKeys {
    fn new(list: String, consumer: &str) -> Self {
        Self {
            held_list: format!("{list}:{consumer}:held"),
            consumer_state: format!("{list}:{consumer}:ledger"),
            list,
        }
    }

    /// A call of the script with these keys, in the order in which both scripts take them.
    fn prepare<'a>(&self, script: &'a Script) -> ScriptInvocation<'a> {
        let mut call = script.key(&self.list);
        call.key(&self.held_list).key(&self.consumer_state);
        call
    }
}

/// How far a source has read.
// Stored checkpoints know the type and one field by other names.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename = "Count")]
pub(crate) struct ListPosition {
    /// Counting begins anew, in another epoch, if the server loses its data.
    epoch: String,
    /// The number of items that have been emitted in this epoch.
    #[serde(rename = "given")]
    emitted_count: u64,
}

/// What the server knows of a consumer.
struct ConsumerState {
    epoch: String,
    /// The number of items that have been deleted from the held list.
    released_count: u64,
    /// The number of items in the held list.
    held_count: u64,
}

impl ConsumerState {
    /// Whether the position is at one of the held items, or just after the last.
    fn covers(&self, position: &ListPosition) -> bool {
        let counts = self.released_count..=self.released_count + self.held_count;
        position.epoch == self.epoch && counts.contains(&position.emitted_count)
    }
}

impl ListSource {
    pub(crate) fn new(client: Client, options: ListSourceOptions, ends_when_empty: bool) -> Self {
        let side = match options.side {
            Some(Side::Right) => "RIGHT",
            Some(Side::Left) | None => "LEFT",
        };
        Self {
            client,
            connection: None,
            keys: ListKeys::new(options.list, &options.consumer),
            side,
            ends_when_empty,
            owner_id: unique_id(),
            fence: Fence::default(),
            was_open: false,
            position: ListPosition::default(),
            released_count: 0,
        }
    }

    /// Becomes the owner at the first `open`. A later `open` does so only if the server has lost
    /// the consumer state.
    ///
    /// It reads the owner, confirms that no later deployment has begun, and replaces the owner only
    /// if that is unchanged. A later deployment begins before it claims. So a node that freezes
    /// between these steps finds either the fence closed or the owner changed, and never takes the
    /// list from its successor.
    async fn claim(&self, connection: &mut MultiplexedConnection) -> Result<ConsumerState> {
        loop {
            let present_owner: Option<String> = redis::cmd("HGET")
                .arg(&self.keys.consumer_state)
                .arg("owner")
                .query_async(connection)
                .await
                .map_err(|cause| self.client.error(cause))?;
            self.fence.confirm().await?;

            let next_owner = match &present_owner {
                Some(owner) if self.was_open => owner,
                _ => &self.owner_id,
            };
            let mut call = self.keys.prepare(&CLAIM);
            call.arg(present_owner.as_deref().unwrap_or_default())
                .arg(next_owner)
                .arg(unique_id());
            let reply = call.invoke_async(connection).await;

            // The reply is nil if the owner has changed meanwhile.
            let claimed = reply.map_err(|cause| self.client.error(cause))?;
            if let Some((epoch, released_count, held_count)) = claimed {
                return Ok(ConsumerState {
                    epoch,
                    released_count,
                    held_count,
                });
            }
        }
    }

    /// Deletes the held items with numbers below `safe_count`, and returns up to `max_count` items
    /// that follow the position.
    ///
    /// Repeating a call returns the same items, so its future may be dropped.
    async fn step(&mut self, safe_count: u64, max_count: usize) -> Result<Vec<Vec<u8>>> {
        let connection = self.connection.as_mut();
        let connection = connection.ok_or_else(|| self.client.not_open())?;
        let mut call = self.keys.prepare(&STEP);
        call.arg(&self.owner_id)
            .arg(self.side)
            .arg(safe_count)
            .arg(self.position.emitted_count)
            .arg(max_count)
            .arg(READ_BYTES);

        match call.invoke_async(connection).await {
            Ok(items) => {
                self.released_count = self.released_count.max(safe_count);
                Ok(items)
            }
            Err(cause) => {
                // The new owner may be this pipeline's next deployment. Then nothing is wrong with
                // the list, and the fence's error is the one to report.
                if error_code(&cause).as_deref() == Some("TAKENOVER") {
                    self.fence.confirm().await?;
                }
                Err(self.client.error(cause))
            }
        }
    }

    /// Waits until the list has an item, for at most [`BLOCK_TIMEOUT`].
    async fn await_item(&mut self) -> Result {
        let Some(connection) = &mut self.connection else {
            return Ok(());
        };
        // Moving an item to where it is waits for one without taking it.
        let mut command = redis::cmd("BLMOVE");
        command.arg(&self.keys.list).arg(&self.keys.list);
        command.arg(self.side).arg(self.side);
        command.arg(BLOCK_TIMEOUT.as_secs_f64());

        match command.exec_async(connection).await {
            Ok(()) => Ok(()),
            // A full server refuses even this move.
            Err(cause) if cause.code() == Some("OOM") => {
                tokio::time::sleep(BLOCK_TIMEOUT).await;
                Ok(())
            }
            Err(cause) => Err(self.client.error(cause)),
        }
    }
}

impl Source for ListSource {
    type Record = Chunk;
    type Position = ListPosition;

    fn fence(&mut self, fence: &Fence) {
        self.fence = fence.clone();
    }

    async fn open(&mut self, resume: Option<ListPosition>) -> Result {
        let mut connection = self.client.connect().await?;
        let state = self.claim(&mut connection).await?;

        // A position does not fit a server that went back to an older snapshot. It cannot be told
        // which of its items were emitted before, so all are emitted.
        let emitted_count = match resume {
            Some(resume) if state.covers(&resume) => resume.emitted_count,
            _ => state.released_count,
        };
        self.connection = Some(connection);
        self.position = ListPosition {
            epoch: state.epoch,
            emitted_count,
        };
        self.released_count = state.released_count;
        self.was_open = true;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let max_count = Chunk::messages_wanted(out);
        let items = self.step(self.released_count, max_count).await?;
        if items.is_empty() {
            if self.ends_when_empty {
                return Ok(SourceStatus::End);
            }
            self.await_item().await?;
            return Ok(SourceStatus::More);
        }

        self.position.emitted_count += items.len() as u64;
        let messages = items.into_iter().map(Bytes::from).map(Message::new);
        Chunk::push_messages(messages.collect(), out);
        Ok(SourceStatus::More)
    }

    fn position(&self) -> ListPosition {
        self.position.clone()
    }

    async fn commit(&mut self, safe: ListPosition) -> Result {
        // In another epoch, the same numbers stand for other items, which may not be safe yet.
        let releasable = self.released_count + 1..=self.position.emitted_count;
        if safe.epoch == self.position.epoch && releasable.contains(&safe.emitted_count) {
            self.step(safe.emitted_count, 0).await?;
        }
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }

    fn lag_probe(&self) -> Option<LagProbe> {
        Some(list_probe(self.connection.clone()?, &self.keys.list))
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.client.endpoint().to_string()]
    }
}
