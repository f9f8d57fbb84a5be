//! A tokio runtime on which the same work always takes the same course.
//!
//! It has one thread and a paused clock. That leaves `spawn_blocking`, whose results would come
//! whenever the system ran its thread. So that thread is held until every task waits, and the tasks
//! are held until it has ended.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

#[derive(Clone, Copy, Default, PartialEq)]
enum Blocking {
    #[default]
    Idle,
    Held,
    Running,
    /// The runtime is shutting down, and holds nothing any more.
    Free,
}

#[derive(Default)]
struct Turns {
    blocking: Mutex<Blocking>,
    changed: Condvar,
}

impl Turns {
    fn change(&self, from: Blocking, to: Blocking) {
        let mut blocking = self.blocking.lock().unwrap();
        if *blocking == from {
            *blocking = to;
            self.changed.notify_all();
        }
    }

    fn wait_while(&self, state: Blocking) {
        drop(self.changed.wait_while(self.blocking.lock().unwrap(), |it| *it == state).unwrap());
    }
}

struct Release(Arc<Turns>);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.change(Blocking::Held, Blocking::Free);
        self.0.change(Blocking::Idle, Blocking::Free);
    }
}

/// Runs `work`, which gets a turn after at most `patience` tasks. Tasks that are left at its end
/// are dropped, as in a crash.
pub fn block_on<T>(patience: u32, work: impl Future<Output = T>) -> T {
    let turns = Arc::new(Turns::default());
    let [named, started, stopped, parked] = [(); 4].map(|()| Arc::clone(&turns));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .event_interval(patience)
        .global_queue_interval(1)
        .max_blocking_threads(1)
        .thread_keep_alive(Duration::ZERO)
        // This is the one hook that is called by the task that needs the thread.
        .thread_name_fn(move || {
            named.change(Blocking::Idle, Blocking::Held);
            "blocking".to_owned()
        })
        .on_thread_start(move || started.wait_while(Blocking::Held))
        .on_thread_stop(move || stopped.change(Blocking::Running, Blocking::Idle))
        .on_thread_park(move || {
            parked.change(Blocking::Held, Blocking::Running);
            parked.wait_while(Blocking::Running);
        })
        .build()
        .unwrap();
    let _before_the_runtime = Release(turns);
    runtime.block_on(work)
}
