//! The `tejo` program.

/// Records are made on one core and freed on another, which the system's allocator handles badly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc's option `purge_delay`, which the bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

fn main() -> std::process::ExitCode {
    // By default freed memory is kept for a second, which adds 200 MB to `ingest` and no speed.
    if std::env::var_os("MIMALLOC_PURGE_DELAY").is_none() {
        #[expect(
            unsafe_code,
            reason = "mimalloc has no other way to set it; it stores a number, and no other thread \
                 runs yet"
        )]
        unsafe {
            libmimalloc_sys::mi_option_set(PURGE_DELAY, 10);
        }
    }
    tejo_apps::cli().main()
}
