//! The `samovar` command.

/// Batches are allocated on one core and freed on another, which this allocator is made for.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default freed memory is kept for a second, which is as long as many runs take.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 50);
    samovar::cli::main()
}
