//! Turns panics into errors. actix's own supervisor does not catch them.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    panic::{self, AssertUnwindSafe},
    pin::pin,
    sync::Once,
    task::Poll,
};

use super::error::{Error, ErrorKind, Result};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `work`. A panic becomes an error with its message and place, and is not printed.
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| match CATCHING.get() {
            true => LOCATION.set(info.location().map(ToString::to_string)),
            false => earlier(info),
        }));
    });
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    result.map_err(|payload| {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        let place = LOCATION
            .take()
            .map(|place| format!(" at {place}"))
            .unwrap_or_default();
        let fresh = || {
            Error::new(
                ErrorKind::Panic,
                format!("panicked{place}: {}", text.unwrap_or("no message")),
            )
        };
        payload
            .downcast_ref::<Error>()
            .cloned()
            .unwrap_or_else(fresh)
    })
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
