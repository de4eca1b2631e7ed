//! The three parts of a format that a program registers for all its endpoints.

use serde_json::Value;

use crate::text::line_length;

/// Names a format, and finds where its records begin and end in a stream of bytes.
///
/// A framer runs on a source's one thread, so it should only look for the ends of records. Parsing
/// them is the job of the [`Decoder`], which runs on all cores. A broker's message is one record,
/// and is not framed.
///
/// The input is unpacked if it is gzip, and loses a UTF-8 byte order mark at its start. If a name
/// selects the format, nothing else is changed.
///
/// ```
/// use tejo::io::Framer;
///
/// /// `SIZED`, and then records that each begin with a byte that gives their length.
/// struct SizePrefixed;
///
/// impl Framer for SizePrefixed {
///     const NAME: &str = "sized";
///
///     fn head(&self, start: &[u8]) -> Option<usize> {
///         start.starts_with(b"SIZED").then_some(5)
///     }
///
///     fn record(&self, bytes: &[u8]) -> Option<usize> {
///         let length = 1 + usize::from(*bytes.first()?);
///         (length <= bytes.len()).then_some(length)
///     }
/// }
///
/// assert_eq!(SizePrefixed.record(b"\x02ab\x01c"), Some(3));
/// assert_eq!(SizePrefixed.record(b"\x02a"), None);
/// ```
pub trait Framer: Send + Sync + 'static {
    /// The name that `?format=` takes, and the ending of the format's files. It consists of
    /// lower-case letters, digits, `-` and `_`, and begins with a letter.
    ///
    /// Stored positions refer to the name, so a pipeline cannot resume after it has changed.
    const NAME: &str;

    /// The number of bytes before the first record, if an input that begins with `start` is
    /// recognisably in this format. By default no input is, and only the name selects the format.
    ///
    /// It is asked again as more arrives, for up to 50 lines or 64 KiB, unless another format is
    /// recognised first. If a name has selected the format, the input is taken to have no head as
    /// soon as [`record`](Self::record) finds a record at its start that is not the beginning of
    /// the [`header`](Encoder::header).
    ///
    /// `start` may be empty, or in another format. A panic or a length beyond it fails the input.
    fn head(&self, start: &[u8]) -> Option<usize> {
        let _ = start;
        None
    }

    /// The length of the record that `bytes` begins with, or `None` until more has come. By default
    /// a record is a line, with its line end.
    ///
    /// Given only that record, or that and less of what follows, it must say the same or `None`.
    /// What is left at the end of the input is a record too. A panic, a length of 0 or one beyond
    /// `bytes` fails the input, with the format's name and the position.
    fn record(&self, bytes: &[u8]) -> Option<usize> {
        line_length(bytes)
    }
}

/// Reads the records of a format.
///
/// The value that it gives becomes the pipeline's record as a line of JSON does, with the same
/// leniency. So a format that has only text can fill fields that are numbers or times.
///
/// ```
/// use serde_json::{Value, json};
/// use tejo::{
///     io::{Decoder, Framer, register_input_format},
///     prelude::*,
/// };
///
/// /// Lines such as `Rossio: 12`.
/// struct Counts;
///
/// impl Framer for Counts {
///     const NAME: &str = "counts";
/// }
///
/// impl Decoder for Counts {
///     fn decode(&self, _head: &[u8], record: &[u8]) -> Result<Option<Value>, String> {
///         let line = String::from_utf8_lossy(record);
///         let (name, count) = line.trim().split_once(": ").ok_or("the line has no colon")?;
///         Ok(Some(json!([name, count])))
///     }
/// }
///
/// register_input_format(Counts)?;
///
/// # let path = std::env::temp_dir().join(format!("tejo-{}.counts", std::process::id()));
/// // The path ends in `.counts`.
/// std::fs::write(&path, "Rossio: 12\n")?;
/// let pipeline = Pipeline::new("counts");
/// let out = pipeline.source("in", read::<(String, u32)>(&path)?).collect("out");
/// pipeline.run()?;
/// assert_eq!(out.take(), [("Rossio".to_owned(), 12)]);
/// # std::fs::remove_file(path)?;
/// # Ok::<(), tejo::Error>(())
/// ```
pub trait Decoder: Framer {
    /// Decodes one record. `head` is what came before the input's first record, and is empty for a
    /// broker's message. `record` is all that [`Framer::record`] measured, so a line has its line
    /// end, unless it is a message or the last of its input.
    ///
    /// `None` is for what is no record, such as a blank line. An error or a panic makes a dead
    /// letter of this one record.
    fn decode(&self, head: &[u8], record: &[u8]) -> Result<Option<Value>, String>;
}

/// Writes the records of a format.
///
/// ```
/// use serde_json::Value;
/// use tejo::{
///     io::{Decoder, Encoder, Framer, register_format},
///     prelude::*,
/// };
///
/// /// A list in Markdown, under a title.
/// struct List;
///
/// impl Framer for List {
///     const NAME: &str = "list";
///
///     fn head(&self, start: &[u8]) -> Option<usize> {
///         start.starts_with(b"# List\n").then_some(7)
///     }
/// }
///
/// impl Encoder for List {
///     fn header(&self) -> Vec<u8> {
///         b"# List\n".to_vec()
///     }
///
///     fn encode(&self, record: &Value, out: &mut Vec<u8>) -> Result<(), String> {
///         out.extend_from_slice(format!("- {record}").as_bytes());
///         Ok(())
///     }
/// }
///
/// impl Decoder for List {
///     fn decode(&self, _head: &[u8], record: &[u8]) -> Result<Option<Value>, String> {
///         let item = record.strip_prefix(b"- ").ok_or("the line is no item of a list")?;
///         serde_json::from_slice(item).map_err(|cause| cause.to_string())
///     }
/// }
///
/// register_format(List)?;
///
/// # let path = std::env::temp_dir().join(format!("tejo-{}.list", std::process::id()));
/// // The path ends in `.list`.
/// let pipeline = Pipeline::new("list");
/// pipeline.source("in", tejo::items([1, 2])).sink("out", write(&path)?);
/// pipeline.run()?;
/// assert_eq!(std::fs::read_to_string(&path)?, "# List\n- 1\n- 2\n");
/// # std::fs::remove_file(path)?;
/// # Ok::<(), tejo::Error>(())
/// ```
pub trait Encoder: Framer {
    /// The bytes that each file, part file or connection begins with. They are written with the
    /// first record. A broker's message has no header.
    ///
    /// It is called once, when the format is registered.
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Appends one record to `out`, which is empty, without its terminator.
    ///
    /// An error or a panic makes a dead letter of this one record, and nothing of it is written.
    fn encode(&self, record: &Value, out: &mut Vec<u8>) -> Result<(), String>;

    /// The bytes that follow each record in a stream of bytes. They are left out of a broker's
    /// message.
    ///
    /// It is called once, when the format is registered.
    fn terminator(&self) -> &[u8] {
        b"\n"
    }
}
