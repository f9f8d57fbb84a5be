//! A hash join whose rows are in many tasks.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};

use super::matching::Matching;
use super::{LEFT, RIGHT, hash};
use crate::row::types;
use crate::state::Order;
use crate::step::{Binder, Bound, Cargo, Leg, Occasion, Route, Spread};
use crate::steps::keyed::by_ranges;

/// Both sides are exchanged by their `keys`. As when a join spills, they are numbered first, and the
/// output is sorted by those numbers.
pub(super) fn of_hash_join(
    binder: &Binder,
    matching: &Arc<Matching>,
    keys: &[Vec<FieldRef>; 2],
) -> Spread {
    let (may_broadcast, has_keys) = (!matching.sides[RIGHT].is_kept, !keys[LEFT].is_empty());
    let (matching, keys) = (Arc::clone(matching), keys.clone());
    let (inputs, store) = (binder.inputs().to_vec(), binder.store());
    let legs = move |bound: &Bound, occasion: Occasion| {
        let by_key = |cargo| {
            [LEFT, RIGHT].map(|side| Route::Keys(keys[side].clone()).of(&inputs[side], cargo))
        };
        if !occasion.keeps_order {
            return Ok(vec![Leg::new(by_key(Cargo::Rows), &bound.stages, &bound.schema)]);
        }
        let (numbered, numbers) = (Arc::new(matching.of_numbered(&inputs)), matching.numbers());
        // Between tasks, fields go by their names.
        let mut fields = numbered.output.fields().to_vec();
        fields[numbers[RIGHT]] = types::renamed(&fields[numbers[RIGHT]], "\0right number");
        let output = Arc::new(Schema::new(fields));
        let joining = hash::add_stages(Bound::new(Arc::clone(&output)), numbered, store.clone());
        Ok(vec![
            Leg::new(by_key(Cargo::NumberedRows), &joining.stages, &output),
            by_ranges(&output, &Order::ascending(&output, numbers)?, &store),
        ])
    };
    Spread::Joined { legs: has_keys.then(|| Arc::new(legs) as _), may_broadcast }
}
