//! Which messages must wait for each other.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::{
    Span,
    backlog::{Backlog, Lane},
};
use crate::{binder::Delivery, config::InputPlan};

/// Puts each message of a delivery in its lane of the backlog.
pub(super) fn sort(plan: &InputPlan, span: Span, delivery: &Delivery, backlog: &mut Backlog) {
    match &plan.ordering_key {
        // One worker keeps order without lanes.
        _ if plan.concurrency == 1 => backlog.push(span, None),
        None => backlog.push(span, delivery.lane.or(plan.partition).map(Lane::from)),
        Some(key) => {
            for (seq, message) in span.zip(&*delivery.messages) {
                // Messages whose key cannot be read share a lane, which is slow and never wrong.
                let key = key.evaluate(message).ok().map(|key| key.to_string());
                backlog.push(seq..seq + 1, Some(FixedState::default().hash_one(key)));
            }
        }
    }
}
