//! The one error type, and the classes by which supervisors treat it.

use std::{fmt, io, panic::AssertUnwindSafe, path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

/// The result of anything in Tejo that can fail.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is. Supervisors act on this, never on the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline or its settings are wrong. Nothing was read.
    Usage,
    /// Trying again would not help. The pipeline fails, and its state stays.
    Permanent,
    /// The cause may pass. The supervisor tries again, with backoff.
    Retryable,
    /// User code panicked.
    Panic,
    /// Whoever read the output has left, as `head` does. The pipeline ends.
    OutputClosed,
    /// A cluster has lost a node, etcd or its store. The pipeline goes back to its last checkpoint,
    /// however often.
    Interrupted,
}

/// A failure, with a message that names the place, the cause and the remedy.
///
/// The message is complete by itself. A program that must tell causes apart uses
/// [`kind`](Self::kind), or downcasts the [`source`](std::error::Error::source). The source is not
/// serialised, and is left out of comparisons.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Whether dropping the operator's saved state is a remedy that the message does not name yet.
    #[serde(default)]
    is_state_mismatch: bool,
    /// Whether the failure concerns one value of a lookup, and not the lookup as a whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_bad_value: bool,
    #[serde(skip)]
    source: Cause,
}

/// The error of a library or of the operating system that led to an [`Error`].
#[derive(Clone, Default)]
struct Cause {
    // The cause is never changed, so a panic cannot leave it in a broken state.
    error: Option<Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>>,
}

/// All causes are equal, so that they do not count when errors are compared.
impl PartialEq for Cause {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Cause {}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            is_state_mismatch: false,
            is_bad_value: false,
            source: Cause::default(),
        }
    }

    /// The pipeline or its settings are wrong.
    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// Trying again would not help.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Permanent, message)
    }

    /// The cause may pass, so the supervisor should try again.
    pub fn retryable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Retryable, message)
    }

    /// The saved state of a source, sink or operator does not fit, or is damaged. The failure is
    /// permanent.
    ///
    /// Say what does not fit and how to undo that. Tejo adds the other remedy, which is
    /// [`Pipeline::drop_state`](crate::Pipeline::drop_state), and honours it by opening the
    /// operator again with no state.
    pub fn state_mismatch(message: impl fmt::Display) -> Self {
        Self {
            is_state_mismatch: true,
            ..Self::permanent(message)
        }
    }

    pub(crate) fn is_state_mismatch(&self) -> bool {
        self.is_state_mismatch
    }

    /// The value that a lookup has for one key cannot be used. The records that asked for it become
    /// dead letters, and the pipeline goes on. Anywhere but in `Lookup::get`, this is a
    /// [permanent](Self::permanent) failure like any other.
    ///
    /// ```
    /// # use tejo::{Error, prelude::*};
    /// struct Prices;
    /// impl Lookup for Prices {
    ///     type Key = usize;
    ///     type Value = u32;
    ///     async fn get(&self, row: &usize) -> tejo::Result<Option<u32>> {
    ///         let price = ["12", "free"].get(*row).map(|text| text.parse());
    ///         price.transpose().map_err(Error::bad_value)
    ///     }
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([0, 1, 2]))
    ///     .lookup("prices", Cached::new(Prices), |row| *row, |_, price| price.copied())
    ///     .collect("out");
    /// let summary = pipeline.run()?;
    /// assert_eq!(out.take(), [Some(12), None]);
    /// assert_eq!(summary.dead_letters[0].record, 1);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn bad_value(message: impl fmt::Display) -> Self {
        Self {
            is_bad_value: true,
            ..Self::permanent(message)
        }
    }

    /// Whether this error was made by [`bad_value`](Self::bad_value).
    pub fn is_bad_value(&self) -> bool {
        self.is_bad_value
    }

    /// Whether a missing file or folder is among the error's causes. Causes are not serialised,
    /// so only the process in which the error arose can tell.
    pub(crate) fn is_missing_file(&self) -> bool {
        let first = std::error::Error::source(self);
        std::iter::successors(first, |cause| cause.source())
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| cause.kind() == io::ErrorKind::NotFound)
    }

    /// A cluster has lost something that it needs.
    #[doc(hidden)]
    pub fn interrupted(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Interrupted, message)
    }

    /// A failed file operation: "cannot `action` `path`: cause; remedy".
    pub fn file(action: &str, path: &Path, cause: &io::Error) -> Self {
        let remedy = match cause.kind() {
            io::ErrorKind::NotFound => "; check the path",
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                "; check its permissions"
            }
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "; the disk is full, so free some space and start again"
            }
            _ => "",
        };
        let kind = match cause.kind() {
            io::ErrorKind::BrokenPipe => ErrorKind::OutputClosed,
            _ => ErrorKind::Permanent,
        };

        // `io::Error` is not `Clone`.
        let copy = match cause.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(cause.kind(), cause.to_string()),
        };
        let message = format!(
            "cannot {action} {path}: {cause}{remedy}",
            path = path.display()
        );
        Self::new(kind, message).with_source(copy)
    }

    /// Keeps the error that caused this one, for [`source`](std::error::Error::source). The message
    /// does not change.
    ///
    /// Do not attach an error whose text may hold a password.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let error = Some(Arc::new(AssertUnwindSafe(source.into())));
        Self {
            source: Cause { error },
            ..self
        }
    }

    /// The class of this failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts the place of the failure in front of the message.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self {
            message: format!("{place}: {message}", message = self.message),
            ..self
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Prints the message as it is, because `main` returning an error shows its `Debug` form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let AssertUnwindSafe(source) = self.source.error.as_deref()?;
        Some(source.as_ref())
    }
}

/// Network failures are retryable; all others are permanent.
impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        use io::ErrorKind::*;
        let error = match cause.kind() {
            ConnectionRefused | ConnectionReset | ConnectionAborted | NotConnected | BrokenPipe
            | TimedOut | HostUnreachable | NetworkUnreachable | NetworkDown => {
                Self::retryable(&cause)
            }
            _ => Self::permanent(&cause),
        };
        error.with_source(cause)
    }
}

/// Wrong JSON is a permanent failure. If the reader or writer has failed, the error is that of the
/// [`io::Error`].
///
/// ```
/// fn parse(text: &str) -> tejo::Result<u32> {
///     Ok(serde_json::from_str(text)?)
/// }
/// let error = parse("seven").unwrap_err();
/// let source = std::error::Error::source(&error);
/// assert!(source.is_some_and(|source| source.is::<serde_json::Error>()));
/// ```
impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        if cause.is_io() {
            return io::Error::from(cause).into();
        }
        Self::permanent(&cause).with_source(cause)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn the_source_of_a_file_error_outlives_a_change_of_place() {
        let cause = io::Error::from(io::ErrorKind::NotFound);
        let error = Error::file("read", Path::new("in.csv"), &cause).at("source `in`");
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn a_missing_file_is_known_by_its_cause_and_not_by_the_message() {
        let failed = |kind| Error::file("open", Path::new("in.csv"), &io::Error::from(kind));
        let missing = failed(io::ErrorKind::NotFound);
        assert!(missing.is_missing_file());
        assert!(
            Error::permanent("no input")
                .with_source(missing.clone())
                .is_missing_file()
        );
        assert!(!Error::permanent(missing).is_missing_file());
        assert!(!failed(io::ErrorKind::PermissionDenied).is_missing_file());
    }

    #[test]
    fn a_source_changes_neither_equality_nor_the_stored_form() {
        let plain = Error::permanent("the disk failed");
        let with_source = plain.clone().with_source(io::Error::other("bad sector"));
        assert_eq!(with_source, plain);
        assert_eq!(
            serde_json::to_string(&with_source).unwrap(),
            serde_json::to_string(&plain).unwrap()
        );
        assert!(std::panic::catch_unwind(move || with_source.kind()).is_ok());
    }
}
