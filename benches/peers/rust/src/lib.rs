//! What the Rust peers share: the demo agent's reading of a message, and taskhold's allocator.

// taskhold's binary uses this allocator. The peers get it too, so that it explains no difference.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One piece of the artifact named `stream`.
pub struct Chunk {
    pub text: String,
    pub append: bool,
    pub last: bool,
}

/// The chunks that `stream N` asks for, or `None` for any other text, which is to be echoed.
pub fn chunks(text: &str) -> Option<impl Iterator<Item = Chunk> + use<>> {
    let count: usize = text.strip_prefix("stream ")?.parse().ok()?;
    Some((0..count).map(move |index| Chunk {
        text: format!("{index:019}\n"),
        append: index > 0,
        last: index + 1 == count,
    }))
}
