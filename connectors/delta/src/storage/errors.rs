//! Turns the errors of the store, and of the libraries above it, into Tejo's.
//!
//! A failure of the store is retryable, unless it is known to need the user: a missing bucket, or
//! missing permissions. Any other failure, such as a damaged file, is permanent.

use std::{error::Error as StdError, io, iter::successors};

use object_store::Error as StoreError;
use tejo_core::Error;

use super::TableLocation;

impl TableLocation {
    /// The error for a failure in this table.
    pub(crate) fn error(&self, cause: impl StdError + Send + Sync + 'static) -> Error {
        let Some(store_error) = find_store_error(&cause) else {
            let text = cause.to_string();
            return Error::permanent(format!("{self} failed: {text:.300}")).with_source(cause);
        };
        if self.is_local() {
            self.folder_error(store_error).with_source(cause)
        } else {
            // The cause is not attached, because S3's answer can repeat a request's credentials.
            self.s3_error(store_error)
        }
    }

    fn folder_error(&self, store_error: &StoreError) -> Error {
        let text = tejo_s3::root_cause(store_error);
        if lacks_file_permission(store_error) {
            Error::permanent(format!("{self} failed: {text:.300}; check its permissions"))
        } else {
            Error::retryable(format!("{self} failed: {text:.300}"))
        }
    }

    /// This decides by the message's text, because `object_store` offers nothing else: it has no
    /// kind for a missing bucket, and reports a refused listing as a generic error.
    fn s3_error(&self, store_error: &StoreError) -> Error {
        let text = tejo_s3::root_cause(store_error);
        if text.contains("NoSuchBucket") {
            return Error::permanent(format!("{self} has no such bucket; create it"));
        }

        let has_refusal_kind = matches!(
            store_error,
            StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. }
        );
        if has_refusal_kind || text.contains("403 Forbidden") {
            let remedy = tejo_s3::ACCESS_DENIED_REMEDY;
            return Error::permanent(format!("S3 refused access to {self}; {remedy}"));
        }
        Error::retryable(format!("{self} failed: {text:.300}"))
    }
}

/// The store's error in a chain of causes.
fn find_store_error<'a>(cause: &'a (dyn StdError + 'static)) -> Option<&'a StoreError> {
    successors(Some(cause), |&cause| cause.source()).find_map(|cause| {
        // The chain skips the error that an `io::Error` wraps.
        match cause.downcast_ref::<io::Error>() {
            Some(wrapper) => wrapper.get_ref()?.downcast_ref(),
            None => cause.downcast_ref(),
        }
    })
}

fn lacks_file_permission(store_error: &StoreError) -> bool {
    successors(store_error.source(), |&cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| {
            matches!(
                cause.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
            )
        })
}
