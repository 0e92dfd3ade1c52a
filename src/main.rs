//! The `taskhold` binary.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // mimalloc keeps freed memory for seconds, and large messages would pile up outside the budget
    // meanwhile. So blocks from this many kibibytes up go back to the system at once.
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, 8 << 10);
    taskhold::cli::main()
}
