//! Records travel in batches, each record with a stamp.
//!
//! Operators see a typed [`Batch`], and channels carry an [`AnyBatch`]. The type is erased once for
//! a whole batch, so that the engine needs no generics and a record costs no dynamic dispatch.

use std::any::Any;

use super::{Data, dead_letter::to_json, record_sample::RecordSample, stamp::Stamp, wire_codec};
use crate::base::Result;

/// Records and their stamps.
pub struct Batch<T> {
    /// The records, in order.
    pub records: Vec<T>,
    /// One stamp for each record. A packed batch has a sample of its contents' stamps instead.
    pub stamps: Vec<Stamp>,
    /// For a [packed](Self::packed) batch, the number of records that its one value stands for.
    packed: Option<u64>,
}

impl<T> Batch<T> {
    /// An empty batch with room for `records`.
    pub fn with_capacity(records: usize) -> Self {
        Self::new(Vec::with_capacity(records), Vec::with_capacity(records))
    }

    /// A batch with one stamp for each record.
    pub fn new(records: Vec<T>, stamps: Vec<Stamp>) -> Self {
        debug_assert_eq!(records.len(), stamps.len());
        Self {
            records,
            stamps,
            packed: None,
        }
    }

    /// One value that stands for `count` records: a chunk of a file, or a block of encoded rows. It
    /// is never split.
    pub fn packed(value: T, count: u64, sample: Vec<Stamp>) -> Self {
        Self {
            records: vec![value],
            stamps: sample,
            packed: Some(count),
        }
    }

    /// Adds a record.
    #[inline(always)]
    pub fn push(&mut self, record: T, stamp: Stamp) {
        self.records.push(record);
        self.stamps.push(stamp);
    }

    /// The number of records that the batch holds or stands for.
    pub fn count(&self) -> u64 {
        self.packed.unwrap_or(self.records.len() as u64)
    }
}

impl<T> IntoIterator for Batch<T> {
    type Item = (T, Stamp);
    type IntoIter = std::iter::Zip<std::vec::IntoIter<T>, std::vec::IntoIter<Stamp>>;

    fn into_iter(self) -> Self::IntoIter {
        self.records.into_iter().zip(self.stamps)
    }
}

/// A list of one copy of a record that need not be `Clone`, as it would arrive on another node.
pub(crate) fn copy_record<T: Data>(record: &T) -> Result<Vec<T>> {
    let mut bytes = Vec::new();
    wire_codec::write(&mut bytes, &std::slice::from_ref(record))?;
    Ok(wire_codec::read(&bytes, 1)?)
}

/// A batch whose type only its two ends know.
pub struct AnyBatch(Box<dyn ErasedBatch>);

/// Makes a batch from its encoded records, its stamps, and how many records it stands for if it is
/// packed.
pub(crate) type BatchDecoder = fn(&[u8], Vec<Stamp>, Option<u64>) -> Result<AnyBatch>;

/// What the engine does with a batch without knowing its type. See [`AnyBatch`] for the methods.
trait ErasedBatch: Any + Send {
    fn stamps(&self) -> &[Stamp];
    fn encode(&self, out: &mut Vec<u8>) -> Result;
    fn count(&self) -> u64;
    fn is_packed(&self) -> bool;
    fn scatter(self: Box<Self>, targets: &[u32], parts: usize) -> Vec<Option<AnyBatch>>;
    fn first_as_json(&self) -> Option<(serde_json::Value, Stamp)>;
    fn record_samples(&self, limit: usize) -> Vec<RecordSample>;
}

impl<T: Data> ErasedBatch for Batch<T> {
    fn stamps(&self) -> &[Stamp] {
        &self.stamps
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result {
        Ok(wire_codec::write(out, &self.records)?)
    }

    fn count(&self) -> u64 {
        Batch::count(self)
    }

    fn is_packed(&self) -> bool {
        self.packed.is_some()
    }

    fn scatter(self: Box<Self>, targets: &[u32], parts: usize) -> Vec<Option<AnyBatch>> {
        let mut sizes = vec![0; parts];
        for &target in targets {
            sizes[target as usize] += 1;
        }

        // If all records go one way, none needs to be moved.
        if let Some(only) = sizes.iter().position(|&size| size == targets.len()) {
            let mut scattered: Vec<_> = (0..parts).map(|_| None).collect();
            scattered[only] = Some(AnyBatch(self));
            return scattered;
        }

        let mut batches: Vec<Batch<T>> = sizes.into_iter().map(Batch::with_capacity).collect();
        for ((record, stamp), &target) in self.into_iter().zip(targets) {
            batches[target as usize].push(record, stamp);
        }

        let unless_empty = |batch: Batch<T>| (!batch.records.is_empty()).then(|| batch.into());
        batches.into_iter().map(unless_empty).collect()
    }

    fn first_as_json(&self) -> Option<(serde_json::Value, Stamp)> {
        let record = to_json(self.records.first()?);
        let stamp = *self.stamps.first()?;
        Some((record, stamp))
    }

    fn record_samples(&self, limit: usize) -> Vec<RecordSample> {
        self.records
            .iter()
            .take(limit)
            .map(RecordSample::of)
            .collect()
    }
}

impl<T: Data> From<Batch<T>> for AnyBatch {
    fn from(batch: Batch<T>) -> Self {
        Self(Box::new(batch))
    }
}

impl AnyBatch {
    /// The typed batch.
    ///
    /// # Panics
    ///
    /// If `T` is not the type of the stream that was connected to this input, which is a bug in the
    /// operator.
    pub fn into_typed<T: Data>(self) -> Batch<T> {
        let any: Box<dyn Any> = self.0;
        *any.downcast()
            .expect("an input's type is the type of its stream")
    }

    pub(crate) fn typed<T: Data>(&self) -> &Batch<T> {
        let any: &dyn Any = &*self.0;
        any.downcast_ref()
            .expect("a router's type is the type of its stream")
    }

    /// Clones a batch whose records are of type `T`.
    pub(crate) fn copy_of<T: Data + Clone>(&self) -> Self {
        let batch = self.typed::<T>();
        Self::from(Batch {
            records: batch.records.clone(),
            stamps: batch.stamps.clone(),
            packed: batch.packed,
        })
    }

    pub(crate) fn stamps(&self) -> &[Stamp] {
        self.0.stamps()
    }

    /// Appends the records in the form in which they go to another node, without their stamps.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> Result {
        self.0.encode(out)
    }

    /// The [`BatchDecoder`] for records of type `T`.
    pub(crate) fn decode<T: Data>(
        records: &[u8],
        stamps: Vec<Stamp>,
        packed: Option<u64>,
    ) -> Result<Self> {
        let value_count = if packed.is_some() { 1 } else { stamps.len() };
        let records = wire_codec::read::<T>(records, value_count)?;
        Ok(Self::from(Batch {
            records,
            stamps,
            packed,
        }))
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.count()
    }

    pub(crate) fn is_packed(&self) -> bool {
        self.0.is_packed()
    }

    /// Splits the batch into `parts` batches, keeping the records' order. `targets` has the part
    /// for each record. A part that gets no record is `None`.
    pub(crate) fn scatter(self, targets: &[u32], parts: usize) -> Vec<Option<Self>> {
        self.0.scatter(targets, parts)
    }

    /// Cuts the batch into batches of at most `size` records. A packed batch stays whole.
    pub(crate) fn into_chunks(self, size: usize) -> Vec<Self> {
        let count = self.count() as usize;
        if self.is_packed() || count <= size {
            return vec![self];
        }

        let targets: Vec<u32> = (0..count).map(|index| (index / size) as u32).collect();
        let pieces = self.scatter(&targets, count.div_ceil(size));
        pieces.into_iter().flatten().collect()
    }

    pub(crate) fn record_samples(&self, limit: usize) -> Vec<RecordSample> {
        self.0.record_samples(limit)
    }

    /// A copy of the first record as JSON, and its stamp.
    pub(crate) fn first_as_json(&self) -> Option<(serde_json::Value, Stamp)> {
        self.0.first_as_json()
    }
}
