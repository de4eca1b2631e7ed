//! A library for `LD_PRELOAD` that makes one change to the files under a folder fail, or kills the
//! process there.
//!
//! A *step* is a call and its path below `FAULT_UNDER`, without digits. `FAULT_STEP` names one,
//! `FAULT_AT` says which of its occurrences to strike, and `FAULT_ERRNO` is the error, or 0 to
//! kill. With no step named, all are printed. The program under test needs no hooks for this, and
//! what sled does to its files is covered too.

use std::{
    env,
    ffi::{CStr, c_char, c_int, c_void},
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
    fn raise(signal: c_int) -> c_int;
}

const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;
static STEPS: AtomicU64 = AtomicU64::new(0);

fn of_descriptor(fd: c_int) -> String {
    let path = (fd > 2)
        .then(|| std::fs::read_link(format!("/proc/self/fd/{fd}")).ok())
        .flatten();
    path.unwrap_or_default().display().to_string()
}

fn of_text(path: *const c_char) -> String {
    // SAFETY: callers of these libc functions pass a C string.
    unsafe { CStr::from_ptr(path) }
        .to_string_lossy()
        .into_owned()
}

/// Whether this call should fail.
fn strikes(call: &str, path: &str) -> bool {
    let number = |name| {
        env::var(name)
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or(0_u64)
    };
    let Some(below) = env::var("FAULT_UNDER")
        .ok()
        .and_then(|folder| path.strip_prefix(&folder))
    else {
        return false;
    };
    let step = format!("{call} {}", below.replace(|c: char| c.is_ascii_digit(), ""));
    let Ok(wanted) = env::var("FAULT_STEP") else {
        // One write, so that lines of different threads do not mix.
        let line = format!("step: {step}\n");
        eprint!("{line}");
        return false;
    };
    if step != wanted || STEPS.fetch_add(1, SeqCst) + 1 != number("FAULT_AT") {
        return false;
    }
    eprintln!("fault injected: {call} {path}");
    // SAFETY: both are plain libc calls, and errno belongs to this thread.
    unsafe {
        match number("FAULT_ERRNO") {
            0 => _ = raise(9),
            errno => *__errno_location() = errno as c_int,
        }
    }
    true
}

macro_rules! intercept {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, $path:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> $result {
            if strikes(stringify!($name), &$path) {
                return -1;
            }
            // SAFETY: the next symbol of this name is libc's function, with this signature.
            unsafe {
                let real = dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
                std::mem::transmute::<*mut c_void, extern "C" fn($($type),*) -> $result>(real)($($argument),*)
            }
        }
    )*};
}

intercept! {
    write(fd: c_int, bytes: *const c_void, count: usize) -> isize, of_descriptor(fd);
    writev(fd: c_int, slices: *const c_void, count: c_int) -> isize, of_descriptor(fd);
    pwrite64(fd: c_int, bytes: *const c_void, count: usize, at: i64) -> isize, of_descriptor(fd);
    fsync(fd: c_int) -> c_int, of_descriptor(fd);
    fdatasync(fd: c_int) -> c_int, of_descriptor(fd);
    ftruncate64(fd: c_int, length: i64) -> c_int, of_descriptor(fd);
    mkdir(path: *const c_char, mode: u32) -> c_int, of_text(path);
    rename(from: *const c_char, to: *const c_char) -> c_int, of_text(from);
    unlink(path: *const c_char) -> c_int, of_text(path);
    unlinkat(folder: c_int, path: *const c_char, flags: c_int) -> c_int, of_descriptor(folder) + &of_text(path);
}
