//! Turns panics into errors, because actix's own supervisor does not catch them.
//!
//! Only a panic hook learns where a panic happened. So this module installs one for the process,
//! which notes the location of a panic that will be caught here, and passes all others to the
//! earlier hook.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    future::poll_fn,
    panic::{self, AssertUnwindSafe},
    pin::pin,
    sync::Once,
    task::Poll,
};

use super::error::{Error, ErrorKind, Result};

thread_local! {
    /// Whether this thread is inside [`catch_panic`].
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    /// The source location of the panic that is being caught.
    static LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `work`. A panic becomes an error with its message and place, and is not printed.
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R> {
    install_hook();

    let was_catching = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(was_catching);

    result.map_err(|payload| error_from_panic(&*payload))
}

#[inline]
fn install_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let earlier_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if CATCHING.get() {
                LOCATION.set(info.location().map(ToString::to_string));
            } else {
                earlier_hook(info);
            }
        }));
    });
}

#[cold]
fn error_from_panic(payload: &(dyn Any + Send)) -> Error {
    let location = LOCATION.take();
    // A panic that came through `resume_panic` is an error already.
    if let Some(error) = payload.downcast_ref::<Error>() {
        return error.clone();
    }

    let text = match payload.downcast_ref::<String>() {
        Some(text) => text.as_str(),
        None => payload
            .downcast_ref::<&str>()
            .copied()
            .unwrap_or("no message"),
    };
    let message = match location {
        Some(location) => format!("panicked at {location}: {text}"),
        None => format!("panicked: {text}"),
    };
    Error::new(ErrorKind::Panic, message)
}

/// Goes on with a panic that was caught on another thread.
pub(super) fn resume_panic(caught: Error) -> ! {
    panic::resume_unwind(Box::new(caught))
}

/// As [`catch_panic`], for each poll of a future.
pub async fn catch_async<F: Future>(future: F) -> Result<F::Output> {
    let mut future = pin!(future);
    poll_fn(|cx| match catch_panic(|| future.as_mut().poll(cx)) {
        Ok(polled) => polled.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}
