use super::Parts;
use crate::{
    binder::{Group, Queue},
    function::Failure,
    message::Envelope,
};

/// Error texts are cut so that the headers fit any broker's frame.
const MAX_MESSAGE_BYTES: usize = 2048;
const MAX_TRACE_BYTES: usize = 8192;

/// The original bytes, id and headers, with the error and the origin added.
pub(super) fn copy(original: &Envelope, failure: &Failure, parts: &Parts) -> Envelope {
    let cut = |mut text: String, most| {
        text.truncate(text.floor_char_boundary(most));
        text
    };
    let mut copy = original.clone();
    let headers = &mut copy.headers;
    headers.insert("x-exception-message", cut(failure.error.to_string(), MAX_MESSAGE_BYTES));
    headers.insert("x-exception-stacktrace", cut(format!("{:#}", failure.error), MAX_TRACE_BYTES));
    headers.insert("x-exception-attempts", failure.attempts);
    headers.insert("x-original-binding", &parts.source.binding);
    if let Group::Named(group) = &parts.source.group {
        headers.insert("x-original-group", group);
    }
    parts.link.binder.describe_origin(&parts.source, headers);
    copy
}

/// For the log.
pub(super) fn fate(parts: &Parts) -> String {
    format!("goes to `{}`", parts.link.binder.queue_name(Queue::DeadLetters(&parts.source)))
}
