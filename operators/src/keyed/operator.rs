//! The operator under every keyed step: state by key, in memory or on disk, and timers.

use std::ops::Range;

use async_trait::async_trait;
use tejo_core::{
    Error, Result,
    engine::{
        AnyBatch, Barrier, Context, END_OF_TIME, NO_TIME, Operator, Request, Restored, Setup,
        Snapshot, Stamp, catch_panic, encode, key_group,
    },
    unblock,
};

use super::{
    Due, Known, Logic, TimeDomain, Unpack,
    disk::{Disk, TOO_LONG},
    state_table::{KEYS_PER_BREATH, Slot, Table},
};

pub(super) struct Keyed<L: Logic> {
    logic: L,
    unpack: Vec<Unpack<L::Key, L::Input>>,
    table: Table<L>,
    /// State in memory uses it only to read a checkpoint that was taken with state on disk.
    disk: Disk<L>,
    is_on_disk: bool,
    groups: Range<u16>,
    known: Option<Known<L::Key>>,
    watermark: i64,
}

type Item<L> = (<L as Logic>::Key, (<L as Logic>::Input, Stamp));

fn due<L: Logic>(logic: &L, state: &L::State, is_on_disk: bool) -> Due {
    if is_on_disk && L::BORN.is_some() {
        Due::NEVER
    } else {
        logic.due(state)
    }
}

impl<L: Logic> Keyed<L> {
    pub(super) fn new(logic: L, unpack: Vec<Unpack<L::Key, L::Input>>, setup: &Setup) -> Self {
        let memory = setup.state_memory();
        let disk = Disk::new(setup, memory.unwrap_or(0));
        let is_on_disk = memory.is_some();
        let groups = setup.key_groups();
        Self {
            known: logic.known(),
            logic,
            unpack,
            table: Table::new(),
            disk,
            is_on_disk,
            groups,
            watermark: NO_TIME,
        }
    }

    async fn make_room(&mut self, using: usize, cx: &Context) -> Result {
        if self.is_on_disk {
            self.disk
                .make_room(using, &mut self.table, &self.logic, cx)
                .await
        } else {
            Ok(())
        }
    }

    async fn put(&mut self, key: L::Key, state: L::State, cx: &Context) -> Result {
        let due = due(&self.logic, &state, self.is_on_disk);
        self.table.put(key, state, due);
        if self.table.slots.len().is_multiple_of(KEYS_PER_BREATH) {
            self.make_room(KEYS_PER_BREATH, cx).await?;
            cx.ready().await;
        }
        Ok(())
    }

    /// Its state has become empty. On disk, the table must remember that.
    fn forget(&mut self, key: &L::Key) {
        if !self.is_on_disk {
            self.table.slots.remove(key);
        } else if let Some(slot) = self.table.slots.get_mut(key) {
            *slot = Slot {
                is_changed: true,
                is_stored: slot.is_stored,
                ..Slot::default()
            };
        }
    }

    /// Gives the first record that is not absorbed. Outside a future, its variables can stay in
    /// registers.
    #[inline(never)]
    fn absorb(&mut self, records: &mut impl Iterator<Item = Item<L>>) -> Option<Item<L>> {
        for (key, (record, stamp)) in records {
            let Some(slot) = self.table.slots.get_mut(&key) else {
                return Some((key, (record, stamp)));
            };
            slot.is_changed = true;
            if let Some(record) = self.logic.absorb(&mut slot.state, record, stamp) {
                return Some((key, (record, stamp)));
            }
        }
        None
    }

    /// Attends to every key that is due by `until`, in order of time.
    async fn fire(&mut self, domain: TimeDomain, until: i64, cx: &Context) -> Result {
        let clock = domain as usize;
        let mut fired = 0;
        loop {
            let on_disk = self.disk.next_timer(clock);
            let first = self.table.timers.0[clock]
                .first_entry()
                .filter(|first| *first.key() <= until.min(on_disk));
            let Some((time, keys)) = first.map(|first| first.remove_entry()) else {
                if on_disk > until || on_disk == END_OF_TIME {
                    return Ok(());
                }
                self.make_room(1024, cx).await?;
                self.disk.fetch_due(clock, until, &mut self.table).await?;
                continue;
            };
            for key in keys {
                let Some(slot) = self
                    .table
                    .slots
                    .get_mut(&key)
                    .filter(|slot| slot.armed.0[clock] == time)
                else {
                    continue;
                };
                slot.armed.0[clock] = END_OF_TIME;
                slot.is_changed = true;
                if domain == TimeDomain::Event {
                    cx.close_until(time);
                }
                self.logic
                    .on_due(&key, &mut slot.state, domain, time, cx)
                    .await?;
                if self.logic.is_empty(&slot.state) {
                    self.forget(&key);
                } else {
                    self.table
                        .timers
                        .arm(&key, &mut slot.armed, self.logic.due(&slot.state));
                }
                fired += 1;
                if fired % KEYS_PER_BREATH == 0 {
                    cx.ready().await;
                }
            }
        }
    }

    async fn learn(&mut self, known: Known<L::Key>, cx: &Context) -> Result {
        let mut batches = unblock(move || known()).await?;
        let mut encoded = Vec::new();
        loop {
            let batch;
            (batch, batches) = unblock(|| (batches.next(), batches)).await;
            let Some(keys) = batch.transpose()? else {
                return Ok(());
            };
            for key in keys {
                encoded.clear();
                encode(&mut encoded, &key)?;
                if self.groups.contains(&key_group(&encoded)) {
                    self.put(key, self.logic.seed(cx), cx).await?;
                }
            }
        }
    }

    async fn look_up(
        &mut self,
        text: String,
        cx: &Context,
    ) -> Result<Result<Option<serde_json::Value>>> {
        // A key from outside must not bring the pipeline down, whatever the user's types make of
        // it.
        let key = catch_panic(|| {
            let key = serde_json::from_value(text.clone().into())
                .or_else(|_| serde_json::from_str(&text));
            let key: L::Key = key.map_err(|cause| {
                Error::usage(format!(
                    "it is no key of this operator: {cause}; write it as JSON"
                ))
            })?;
            let _ = self.table.slots.contains_key(&key);
            encode(&mut std::io::sink(), &key).map(|()| key)
        });
        let key = match key.flatten() {
            Ok(key) => key,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if self.is_on_disk {
            self.make_room(1, cx).await?;
            self.disk
                .fetch(std::slice::from_ref(&key), &mut self.table)
                .await?;
        }
        let slot = self
            .table
            .slots
            .get(&key)
            .filter(|slot| !self.logic.is_empty(&slot.state));
        Ok(catch_panic(|| {
            slot.map(|slot| self.logic.view(&slot.state).map_err(Error::permanent))
                .transpose()
        })
        .flatten())
    }
}

#[async_trait(?Send)]
impl<L: Logic> Operator for Keyed<L> {
    async fn start(&mut self, restored: Restored, cx: &Context) -> Result {
        self.known.take_if(|_| !restored.is_behind());
        self.disk.restore(&restored).await?;
        if !self.is_on_disk {
            let table = &mut self.table;
            let logic = &self.logic;
            let keep = async |key, state| {
                let due = logic.due(&state);
                table.put(key, state, due);
                Ok(())
            };
            self.disk.drain(keep).await?;
        }
        for entry in restored.keyed() {
            let (key, state) = entry?;
            self.put(key, state, cx).await?;
        }
        Ok(())
    }

    /// By now the sinks have committed what was pending, so the keys that they know are complete.
    async fn on_running(&mut self, cx: &Context) -> Result {
        while let Some(known) = self.known.clone() {
            match self.learn(known, cx).await {
                Ok(()) => self.known = None,
                Err(cause) => cx.pause_after(cause).await?,
            }
        }
        Ok(())
    }

    async fn on_batch(&mut self, input: usize, batch: AnyBatch, cx: &Context) -> Result {
        let (keys, batch) = self.unpack[input](batch);
        if self.is_on_disk {
            self.make_room(keys.len(), cx).await?;
            self.disk.fetch(&keys, &mut self.table).await?;
        }
        self.logic.begin_batch(cx);
        let mut records = keys.into_iter().zip(batch);
        while let Some((key, (record, stamp))) = if L::ABSORBS {
            self.absorb(&mut records)
        } else {
            records.next()
        } {
            let mut fresh = None;
            let slot = match self.table.slots.get_mut(&key) {
                Some(slot) => slot,
                None if self.is_on_disk => {
                    cx.dead_letter(&record, stamp, TOO_LONG).await?;
                    continue;
                }
                None => fresh.insert(Slot::default()),
            };
            slot.is_changed |= !self.logic.only_reads(&slot.state);
            if self
                .logic
                .on_record(&key, &mut slot.state, record, stamp, cx)
                .await?
            {
                if self.logic.is_empty(&slot.state) {
                    self.forget(&key);
                    continue;
                }
                self.table.timers.arm(
                    &key,
                    &mut slot.armed,
                    due(&self.logic, &slot.state, self.is_on_disk),
                );
            }
            if let Some(slot) = fresh.filter(|slot| !self.logic.is_empty(&slot.state)) {
                self.table.slots.insert(key, slot);
            }
        }
        self.logic.end_batch();
        // A record may have made something due at a time that the watermark has passed.
        self.fire(TimeDomain::Event, self.watermark, cx).await
    }

    async fn on_watermark(&mut self, watermark: i64, cx: &Context) -> Result {
        self.watermark = watermark;
        self.logic.note_watermark(watermark);
        self.fire(TimeDomain::Event, watermark, cx).await?;
        cx.advance_watermark(watermark);
        Ok(())
    }

    async fn on_request(&mut self, request: Request, cx: &Context) -> Result {
        if let Request::State(text, answer) = request {
            let _ = answer.send(self.look_up(text, cx).await?);
        }
        Ok(())
    }

    fn deadline(&self) -> i64 {
        let clock = TimeDomain::Processing as usize;
        self.table
            .timers
            .first(clock)
            .min(self.disk.next_timer(clock))
    }

    async fn on_deadline(&mut self, now: i64, cx: &Context) -> Result {
        self.fire(TimeDomain::Processing, now, cx).await?;
        self.fire(TimeDomain::Event, self.watermark, cx).await
    }

    async fn on_barrier(&mut self, _: Barrier, cx: &Context) -> Result {
        self.disk.tend(&self.table, &self.logic, cx).await
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, cx: &Context) -> Result {
        if self.is_on_disk {
            return self
                .disk
                .save(&mut self.table, &self.logic, snapshot, cx)
                .await;
        }
        for (count, (key, slot)) in self.table.slots.iter().enumerate() {
            snapshot.put(&(key, &slot.state))?;
            if count % KEYS_PER_BREATH == 0 {
                cx.ready().await;
            }
        }
        Ok(())
    }

    /// State that the end does not use up stays, because a later run may bring new input.
    async fn on_end(&mut self, cx: &Context) -> Result {
        if !L::ENDS {
            return Ok(());
        }
        let Table { slots, .. } = std::mem::replace(&mut self.table, Table::new());
        let logic = &mut self.logic;
        let end = async |key, state| {
            if slots.contains_key(&key) {
                Ok(())
            } else {
                logic.on_end(&key, state, cx).await
            }
        };
        self.disk.drain(end).await?;
        for (key, slot) in slots {
            if !logic.is_empty(&slot.state) {
                logic.on_end(&key, slot.state, cx).await?;
            }
        }
        Ok(())
    }
}
