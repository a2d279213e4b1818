//! Which messages must wait for each other.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::{
    Shared, Span,
    backlog::{Backlog, Lane},
};
use crate::binder::Delivery;

/// Puts each message of a delivery in its lane of the backlog.
pub(super) fn sort(shared: &Shared, span: Span, delivery: &Delivery, backlog: &mut Backlog) {
    let plan = &shared.parts.plan;
    let partition = delivery.lane.or(plan.partition).map(Lane::from);
    match &plan.ordering_key {
        // A batch's outputs are committed with its first input, so the rest must come after that.
        _ if plan.batch.is_some() && shared.is_transactional() => backlog.push(span, partition),
        // One worker keeps order without lanes.
        _ if plan.concurrency == 1 => backlog.push(span, None),
        None => backlog.push(span, partition),
        Some(key) => {
            // A batch comes from one lane, so keys must share lanes to fill it.
            let lanes = if plan.batch.is_some() { plan.concurrency as u64 } else { u64::MAX };
            for (seq, message) in span.zip(&*delivery.messages) {
                // Messages whose key cannot be read share a lane, which is slow and never wrong.
                let key = key.evaluate(message).ok().map(|key| key.to_string());
                backlog.push(seq..seq + 1, Some(FixedState::default().hash_one(key) % lanes));
            }
        }
    }
}
