//! A wrapper for librdkafka's clients, whose `Drop` waits for their threads and for the brokers.

use std::ops::{Deref, DerefMut};

/// Drops its contents on a blocking thread, or in place if there is no tokio runtime.
pub(crate) struct BlockingDrop<T: Send + 'static> {
    contents: Option<T>,
}

impl<T: Send + 'static> BlockingDrop<T> {
    pub(crate) fn new(contents: T) -> Self {
        Self {
            contents: Some(contents),
        }
    }
}

impl<T: Send + 'static> Deref for BlockingDrop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.contents
            .as_ref()
            .expect("the contents are taken only when dropped")
    }
}

impl<T: Send + 'static> DerefMut for BlockingDrop<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.contents
            .as_mut()
            .expect("the contents are taken only when dropped")
    }
}

impl<T: Send + 'static> Drop for BlockingDrop<T> {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let contents = self.contents.take();
            runtime.spawn_blocking(move || drop(contents));
        }
    }
}
