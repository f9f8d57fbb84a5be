//! How far event time has come on several inputs together.

use crate::row::Time;

/// What a stream says of its event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Rows before this time are late from now on. It also ends idleness.
    Watermark(Time),
    /// No rows are expected for now, so others need not wait for this stream.
    Idle,
}

/// The least watermark of the inputs that are neither idle nor ended. It never falls.
pub(crate) struct Watermarks {
    inputs: Vec<Source>,
    least: Time,
    is_idle: bool,
}

#[derive(Clone, Copy)]
struct Source {
    watermark: Time,
    is_idle: bool,
    has_ended: bool,
    /// The inputs of one group are idle only while all of them are.
    group: Option<usize>,
}

impl Watermarks {
    /// One input for each of `groups`.
    pub fn new(groups: impl IntoIterator<Item = Option<usize>>) -> Self {
        let mut watermarks = Self { inputs: Vec::new(), least: Time::MIN, is_idle: false };
        groups.into_iter().for_each(|group| watermarks.add_input(group));
        watermarks
    }

    pub fn add_input(&mut self, group: Option<usize>) {
        self.inputs.push(Source { watermark: Time::MIN, is_idle: false, has_ended: false, group });
    }

    pub fn least(&self) -> Time {
        self.least
    }

    pub fn of(&self, input: usize) -> Time {
        self.inputs[input].watermark
    }

    pub fn progress(&self) -> Progress {
        if self.is_idle { Progress::Idle } else { Progress::Watermark(self.least) }
    }

    /// Returns the combined progress if that has changed.
    pub fn update(&mut self, input: usize, progress: Progress) -> Option<Progress> {
        let source = &mut self.inputs[input];
        source.is_idle = progress == Progress::Idle;
        if let Progress::Watermark(time) = progress {
            source.watermark = source.watermark.max(time);
        }
        self.combine()
    }

    /// Like [`update`](Self::update). The end of the last input changes nothing.
    pub fn end(&mut self, input: usize) -> Option<Progress> {
        self.inputs[input].has_ended = true;
        self.combine()
    }

    fn combine(&mut self) -> Option<Progress> {
        let before = self.progress();
        let open = || self.inputs.iter().filter(|source| !source.has_ended);
        open().next()?;
        let is_awake = |group| open().any(|source| source.group == Some(group) && !source.is_idle);
        let active = open().filter(|source| !source.is_idle || source.group.is_some_and(is_awake));
        let least = active.map(|source| source.watermark).min();
        self.is_idle = least.is_none();
        self.least = self.least.max(least.unwrap_or(Time::MIN));
        Some(self.progress()).filter(|now| *now != before)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_never_falls_and_rises_only_to_what_every_active_input_has_reached(
            events in prop::collection::vec((0..3usize, prop::option::weighted(0.8, 0..100i64)), 0..60),
        ) {
            let mut watermarks = Watermarks::new([None; 3]);
            let (mut reached, mut is_idle, mut last) = ([Time::MIN; 3], [false; 3], Time::MIN);
            for (input, time) in events {
                let time = time.map(Time::from_micros);
                (reached[input], is_idle[input]) = (reached[input].max(time.unwrap_or(Time::MIN)), time.is_none());
                watermarks.update(input, time.map_or(Progress::Idle, Progress::Watermark));
                let slowest = (0..3).filter(|it| !is_idle[*it]).map(|it| reached[it]).min();
                last = last.max(slowest.unwrap_or(Time::MIN));
                prop_assert_eq!(watermarks.progress(), slowest.map_or(Progress::Idle, |_| Progress::Watermark(last)));
            }
        }
    }

    #[test]
    fn the_first_of_a_group_to_wake_does_not_leave_the_others_behind() {
        let mut watermarks = Watermarks::new([Some(7); 2]);
        (0..2).for_each(|input| _ = watermarks.update(input, Progress::Idle));
        let later = Progress::Watermark(Time::from_millis(5));
        assert_eq!(watermarks.update(0, later), Some(Progress::Watermark(Time::MIN)));
        assert_eq!(watermarks.update(1, later), Some(later));
    }

    #[test]
    fn an_ended_input_does_not_carry_an_idle_one_to_the_end_of_time() {
        let mut watermarks = Watermarks::new([None; 2]);
        watermarks.update(0, Progress::Idle);
        assert_eq!(watermarks.end(1), Some(Progress::Idle));
        assert_eq!(watermarks.least(), Time::MIN);
    }
}
