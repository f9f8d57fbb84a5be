//! Finds the steps between each `iterate` and its `repeat`.

use super::bind::Plan;
use crate::error::{Error, Result};
use crate::step::Looping;

impl Plan<'_> {
    /// For each step, whether rows pass through it on their way round a loop.
    pub(super) fn find_loops(&self) -> Result<Vec<bool>> {
        let (declared, count) = (&self.transformation.steps, self.steps.len());
        let mut is_in_loop = vec![false; count];
        let mut problems = Vec::new();
        for head in (0..count).filter(|it| self.steps[*it].bound.looping == Looping::Head) {
            let is_tail = |step: &usize| matches!(&self.steps[*step].bound.looping, Looping::Tail(name) if **name == *declared[head].name);
            let tails: Vec<usize> = (0..count).filter(is_tail).collect();
            let after_head = self.graph.reached(head, |it| self.graph.steps[it].downstream());
            let Some(&tail) = tails.first().filter(|tail| tails.len() == 1 && after_head[**tail])
            else {
                let error = Error::invalid(
                    "a loop needs exactly one `repeat` step, which the rows of this one reach",
                );
                problems.push(
                    declared[head].blame(
                        error.help(format!("end it with `repeat: {}`", declared[head].name)),
                    ),
                );
                continue;
            };
            let before_tail = self.graph.reached(tail, |it| self.graph.steps[it].upstream());
            for step in
                (0..count).filter(|step| *step != head && after_head[*step] && before_tail[*step])
            {
                is_in_loop[step] = true;
                let is_fed_by_loop =
                    |hops: &Vec<super::graph::Hop>| hops.iter().any(|hop| after_head[hop.from]);
                let waits_for_loop =
                    self.graph.steps[step].inputs.iter().skip(1).any(is_fed_by_loop);
                if waits_for_loop
                    || matches!(self.steps[step].bound.looping, Looping::Never | Looping::Head)
                {
                    let error = Error::invalid(format!(
                        "it cannot be inside the loop `{}`",
                        declared[head].name
                    ));
                    problems.push(declared[step].blame(
                        error.help(
                            "it waits for event time or for its input to end, or ends by itself; move it out",
                        ),
                    ));
                }
            }
        }
        Error::all(problems).map(|()| is_in_loop)
    }
}
