//! Sizes a node's budgets from the open files and the memory that the process really has.

use std::{fs, path::Path};

use taskhold_core::budget::Capacity;

use super::Builder;

/// What is assumed of a system that does not say.
const USUAL_MEMORY: usize = 2 << 30;
const USUAL_OPEN_FILES: usize = 16_384;

const MOST_BUFFERED_BYTES: usize = 300 << 20;
/// The memory that is set aside for each connection or request. One takes about half of this.
const BYTES_PER_REQUEST: usize = 64 << 10;

impl Builder {
    /// The most connections that are open at once. By default it is three quarters of the process's
    /// limit on open files, and at most one for each 64 KiB of memory.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.max_connections = Some(connections);
        self
    }

    /// The most memory that requests and replies take at once. By default it is a quarter of the
    /// memory that the process may use, and at most 300 MiB.
    pub fn max_buffered_bytes(mut self, bytes: usize) -> Self {
        self.max_buffered_bytes = Some(bytes);
        self
    }

    /// Works out the node's capacity, and logs it.
    pub(super) fn capacity(&self) -> Capacity {
        let open_files = open_files().unwrap_or(USUAL_OPEN_FILES);
        let memory = memory().unwrap_or(USUAL_MEMORY);
        let requests = memory / BYTES_PER_REQUEST;
        // The other files are for the store, workers and webhooks.
        let max_connections = self.max_connections.unwrap_or((open_files / 4 * 3).min(requests));
        let max_buffered_bytes =
            self.max_buffered_bytes.unwrap_or((memory / 4).min(MOST_BUFFERED_BYTES));
        tracing::info!(max_connections, max_buffered_bytes, open_files, memory, "budgets");
        if max_connections >= open_files {
            tracing::warn!("`max_connections` leaves no open files for the store; lower it");
        }
        Capacity {
            connections: max_connections,
            requests: requests.max(max_connections),
            buffered_bytes: max_buffered_bytes,
        }
    }
}

#[cfg(unix)]
fn open_files() -> Option<usize> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current?.try_into().ok()
}

#[cfg(not(unix))]
fn open_files() -> Option<usize> {
    None
}

/// Raises the process's soft limit on open files as far as it may go.
#[cfg(all(unix, feature = "cli"))]
pub(crate) fn raise_open_files() {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};

    /// macOS has no hard limit, yet refuses a soft one that is much higher than this.
    const FALLBACK: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Nofile);
    let raise_to = |current| setrlimit(Nofile, Rlimit { current, maximum });
    if raise_to(maximum).is_err() && current.is_some_and(|files| files < FALLBACK) {
        _ = raise_to(Some(FALLBACK));
    }
}

/// The machine's memory, or the lowest limit of the control groups that the process is in.
fn memory() -> Option<usize> {
    let info = fs::read_to_string("/proc/meminfo").ok()?;
    let total = info.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    let kibibytes: usize = total.trim_end_matches("kB").trim().parse().ok()?;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    groups.lines().filter_map(group_limit).chain([kibibytes.saturating_mul(1024)]).min()
}

/// The memory limit that a line of `/proc/self/cgroup` leads to, in either version of cgroups.
fn group_limit(line: &str) -> Option<usize> {
    let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
    let (root, file) = match controllers {
        "" => ("/sys/fs/cgroup", "memory.max"),
        "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    let limit = |group| fs::read_to_string(Path::new(root).join(group).join(file)).ok();
    Path::new(group).ancestors().filter_map(|group| limit(group)?.trim().parse().ok()).min()
}
