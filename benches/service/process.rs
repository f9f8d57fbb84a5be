//! What this process holds.

use std::fmt;

#[derive(Clone, Copy)]
pub struct Held {
    pub resident_kib: usize,
    pub threads: usize,
    tasks: usize,
    descriptors: usize,
}

impl Held {
    pub fn now() -> Self {
        let status = std::fs::read_to_string("/proc/self/status").expect("this needs Linux");
        let number = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name));
            line.and_then(|it| it.split_whitespace().next()?.parse().ok()).unwrap()
        };
        Self {
            resident_kib: number("VmRSS:"),
            threads: number("Threads:"),
            tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            descriptors: std::fs::read_dir("/proc/self/fd").unwrap().count(),
        }
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resident_kib, threads, tasks, descriptors } = self;
        write!(f, "{resident_kib} KiB, {threads} threads, {tasks} tasks, {descriptors} descriptors")
    }
}
