//! What a stopped app leaves in queues that live only in memory.

use std::collections::BTreeSet;

use super::running::Core;
use crate::{binder::Queue, output::required_sources};

/// How many dead letters of one queue are logged one by one.
const MAX_LOGGED: usize = 1000;
const MAX_LOGGED_BYTES: usize = 1024;

/// Reports the messages that end with the process, and logs the dead letters among them.
pub(super) async fn left_in_memory(core: &Core) -> Vec<String> {
    let consumed =
        core.containers.iter().map(|container| (container.link(), container.source().clone()));
    let required = core.registry.bound.iter().flat_map(|output| {
        required_sources(output.plan()).map(|source| (&*core.links[output.plan().binder], source))
    });
    let sources: Vec<_> = consumed.chain(required).filter(|(link, _)| link.is_volatile()).collect();
    for output in &core.registry.bound {
        let (plan, link) = (output.plan(), &core.links[output.plan().binder]);
        let queue = Queue::Unrouted(&plan.binding, &plan.destination);
        if let Some(connection) = link.connection().filter(|_| link.is_volatile())
            && let Ok(depth @ 1..) = connection.depth(queue).await
        {
            tracing::warn!(
                "{depth} unrouted messages in `{}` end with the process",
                link.binder.queue_name(queue)
            );
        }
    }
    let (mut undone, mut seen) = (Vec::new(), BTreeSet::new());
    for link in core.links.iter().filter(|link| link.is_volatile()) {
        if let Some((count, _)) = link.connection().and_then(|connection| connection.delayed()) {
            undone.push(format!(
                "{count} delayed messages were not yet due, and end with the process; `memory.binder.data-dir` keeps them"
            ));
        }
    }
    for queue in [Queue::Input as fn(_) -> _, Queue::DeadLetters] {
        for (link, source) in &sources {
            let queue = queue(source);
            let name = link.binder.queue_name(queue);
            let Some(connection) =
                link.connection().filter(|_| seen.insert((&link.name, name.clone())))
            else {
                continue;
            };
            let Ok(depth @ 1..) = connection.depth(queue).await else { continue };
            if matches!(queue, Queue::Input(_)) {
                undone.push(format!(
                    "{depth} messages in `{name}` were not handled, and end with the process"
                ));
                continue;
            }
            tracing::warn!("{depth} dead letters in `{name}` end with the process");
            for letter in connection.browse(queue, MAX_LOGGED).await.unwrap_or_default() {
                let body = letter.payload.unwrap_or_default();
                let body = String::from_utf8_lossy(&body[..body.len().min(MAX_LOGGED_BYTES)]);
                let error = letter.headers.get_str("x-exception-message").unwrap_or("nacked");
                tracing::warn!("dead letter {:?} in `{name}`: {error:?}: {body:?}", letter.id);
            }
        }
    }
    undone
}
