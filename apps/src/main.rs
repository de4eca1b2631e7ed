//! The `tejo` program.

/// Records are made on one core and freed on another, which the system's allocator handles badly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tejo_apps::cli().main()
}
