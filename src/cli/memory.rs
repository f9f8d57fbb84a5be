//! The default memory limits, which follow the machine.

use sysinfo::System;

/// Of the machine, or of the container if that has less.
pub(super) fn half_the_memory() -> Option<usize> {
    let mut system = System::new();
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    usize::try_from(total / 2).ok().filter(|bytes| *bytes > 0)
}

/// A share of that by its cores, since other tasks have the others.
pub(super) fn memory_of_a_task() -> Option<usize> {
    let (own, all) = (
        tokio::runtime::Handle::current().metrics().num_workers(),
        std::thread::available_parallelism().ok()?,
    );
    Some(half_the_memory()? / all.get().max(own) * own)
}
