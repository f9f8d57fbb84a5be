//! Which of a gate's channels have brought a checkpoint's barrier. One state machine serves the
//! three modes; they differ only in how a channel may be read meanwhile.

use crate::error::{Error, Result};
use crate::state::{CheckpointId, CheckpointMode};

/// Divides a stream into the rows that a checkpoint covers and those that it does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Barrier {
    pub id: CheckpointId,
    pub mode: CheckpointMode,
    /// Whether the run is to stop at it.
    pub stops: bool,
}

/// How a channel may be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    Freely,
    /// Its barrier is awaited, behind the rows.
    UpToBarrier,
    /// Its barrier is awaited, and the rows before it go to the backlog.
    Drained,
    /// It is past its barrier. Its watermarks and its end must wait, or the checkpoint would hold
    /// windows that have fired and rows, to be sent again, that belong in them.
    RowsOnly,
    Blocked,
}

#[derive(Default)]
pub(super) struct Alignment {
    channels: Vec<Channel>,
    current: Option<Barrier>,
    /// The latest checkpoint that has been heard of.
    latest: CheckpointId,
}

#[derive(Clone, Copy, Default)]
struct Channel {
    /// The latest barrier that it has brought.
    passed: CheckpointId,
    has_ended: bool,
}

impl Alignment {
    pub fn add_channel(&mut self) {
        self.channels.push(Channel::default());
    }

    pub fn current(&self) -> Option<Barrier> {
        self.current
    }

    /// A checkpoint has begun. One that was under way is given up.
    pub fn announce(&mut self, barrier: Barrier) {
        if barrier.id > self.latest {
            (self.latest, self.current) = (barrier.id, Some(barrier));
        }
    }

    /// A channel has brought a barrier, which may be before its announcement or after its abort.
    pub fn pass(&mut self, channel: usize, barrier: Barrier) -> Result<()> {
        if std::mem::replace(&mut self.channels[channel].passed, barrier.id) >= barrier.id {
            return Err(Error::new(format!("barrier {} came twice, or out of order", barrier.id)));
        }
        self.announce(barrier);
        Ok(())
    }

    /// An ended channel counts as having brought every barrier.
    pub fn end(&mut self, channel: usize) {
        self.channels[channel].has_ended = true;
    }

    /// This checkpoint has been taken here, or has been aborted.
    pub fn release(&mut self, id: CheckpointId) {
        self.latest = self.latest.max(id);
        self.current.take_if(|current| current.id <= id);
    }

    pub fn is_complete(&self) -> bool {
        self.current.is_some_and(|barrier| {
            self.channels.iter().all(|it| it.has_ended || it.passed == barrier.id)
        })
    }

    pub fn reading(&self, channel: usize) -> Reading {
        let Some(barrier) = self.current else { return Reading::Freely };
        match (self.channels[channel].passed == barrier.id, barrier.mode) {
            (false, CheckpointMode::Unaligned) => Reading::Drained,
            (false, _) => Reading::UpToBarrier,
            (true, CheckpointMode::AtLeastOnce) => Reading::RowsOnly,
            (true, _) => Reading::Blocked,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CHECKPOINTS: u64 = 4;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Sent {
        /// With the checkpoint that first covers it.
        Row(u64),
        Barrier(u64),
        End,
    }

    /// For each checkpoint, the rows before its barrier; the channel ends after the last of them.
    fn channel(rows: &[usize], skipped: &[u64]) -> VecDeque<Sent> {
        let epochs = rows.iter().zip(1..).flat_map(|(count, id)| {
            let has_barrier = id < rows.len() as u64 && !skipped.contains(&id);
            std::iter::repeat_n(Sent::Row(id), *count)
                .chain(has_barrier.then_some(Sent::Barrier(id)))
        });
        epochs.chain([Sent::End]).collect()
    }

    fn modes() -> impl Strategy<Value = CheckpointMode> {
        use CheckpointMode::{Aligned, AtLeastOnce, Unaligned};
        prop::sample::select(vec![Aligned, Unaligned, AtLeastOnce])
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Channels, announcements and aborts take turns in any order that the coordinator allows:
        /// it begins a checkpoint only when the last has been taken or aborted.
        #[test]
        fn a_checkpoint_covers_the_rows_before_its_barriers_in_every_ordering(
            mode in modes(),
            rows in prop::collection::vec(prop::collection::vec(0..3usize, 1..=CHECKPOINTS as usize + 1), 1..4),
            aborted in prop::collection::vec(1..=CHECKPOINTS, 0..3),
            turns in prop::collection::vec(0..5usize, 0..120),
        ) {
            let barrier = |id| Barrier { id: CheckpointId(id), mode, stops: false };
            // The first producer never sends the barriers of aborted checkpoints; the others do.
            let mut channels: Vec<_> = rows.iter().enumerate().map(|(index, rows)| channel(rows, if index == 0 { &aborted } else { &[] })).collect();
            let mut alignment = Alignment::default();
            channels.iter().for_each(|_| alignment.add_channel());
            let (mut begun, mut mail, mut read, mut taken) = (1, VecDeque::from([(1, true)]), Vec::new(), Vec::new());

            for turn in turns.into_iter().chain((0..5).cycle().take(400)) {
                match channels.get_mut(turn) {
                    Some(_) if alignment.reading(turn) == Reading::Blocked => prop_assert_ne!(mode, CheckpointMode::AtLeastOnce),
                    Some(channel) => match channel.pop_front_if(|next| !matches!(next, Sent::Barrier(id) if *id > begun)) {
                        Some(Sent::Row(id)) => read.push(id),
                        Some(Sent::Barrier(id)) => alignment.pass(turn, barrier(id)).unwrap(),
                        Some(Sent::End) => alignment.end(turn),
                        None => {}
                    },
                    None if turn == 3 => match mail.pop_front() {
                        Some((id, true)) => alignment.announce(barrier(id)),
                        Some((id, false)) => alignment.release(CheckpointId(id)),
                        None => {}
                    },
                    None if begun <= CHECKPOINTS && (taken.contains(&begun) || aborted.contains(&begun)) => {
                        mail.extend(aborted.contains(&begun).then_some((begun, false)));
                        begun += 1;
                        mail.extend((begun <= CHECKPOINTS).then_some((begun, true)));
                    }
                    None => {}
                }
                if let Some(Barrier { id, .. }) = alignment.current().filter(|_| alignment.is_complete()) {
                    if !aborted.contains(&id.0) {
                        let covered: usize = rows.iter().flat_map(|rows| rows.iter().take(id.0 as usize)).sum();
                        prop_assert_eq!(read.iter().filter(|row| **row <= id.0).count(), covered);
                        prop_assert!(mode == CheckpointMode::AtLeastOnce || read.len() == covered);
                    }
                    taken.push(id.0);
                    alignment.release(id);
                }
            }
            prop_assert!(channels.iter().all(VecDeque::is_empty), "a channel stayed blocked");
            prop_assert!(taken.is_sorted_by(|a, b| a < b));
            prop_assert!((1..=CHECKPOINTS).all(|id| taken.contains(&id) || aborted.contains(&id)));
        }
    }

    #[test]
    fn a_repeated_barrier_is_an_error() {
        let barrier =
            Barrier { id: CheckpointId(1), mode: CheckpointMode::AtLeastOnce, stops: false };
        let mut alignment = Alignment::default();
        alignment.add_channel();
        assert!(alignment.pass(0, barrier).is_ok());
        assert!(alignment.pass(0, barrier).is_err());
    }
}
