//! Limits on the values of a field.

use arrow::array::{ArrayRef, Scalar};
use arrow::compute::kernels::cmp::lt;

/// Both ends are included. Each is a column of one row.
#[derive(Clone)]
pub(crate) struct Interval {
    pub field: String,
    pub least: Option<ArrayRef>,
    pub greatest: Option<ArrayRef>,
}

impl Interval {
    /// Which of some spans of values lie wholly outside it. A null end, or one of another type, says
    /// nothing.
    pub fn excluded(&self, [starts, ends]: &[ArrayRef; 2]) -> Vec<usize> {
        let below = self.least.as_ref().map(|least| lt(ends, &Scalar::new(least)));
        let above = self.greatest.as_ref().map(|greatest| lt(&Scalar::new(greatest), starts));
        let mut excluded = Vec::new();
        for outside in [below, above].into_iter().flatten().flatten() {
            let spans = outside.iter().enumerate();
            excluded.extend(spans.filter(|(_, it)| *it == Some(true)).map(|(span, _)| span));
        }
        excluded
    }
}
