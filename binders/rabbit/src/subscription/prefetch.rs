use std::time::Duration;

use streambind_runtime::binder::Credit;
use tokio::time::Instant;

/// For a queue whose consumer cannot be replaced without harm.
const STEADY: usize = 256;

/// How long the window must be far too wide before it narrows.
const PATIENCE: Duration = Duration::from_secs(5);

/// RabbitMQ's window, kept near the runtime's. A change means a new consumer, so it comes in steps.
pub(super) struct Prefetch {
    pub(super) count: u16,
    pub(super) is_fixed: bool,
    too_wide_since: Option<Instant>,
}

impl Prefetch {
    pub(super) fn new(first: Credit, can_change: bool) -> Self {
        let count =
            if can_change || first.is_fixed { first.messages } else { first.messages.max(STEADY) };
        Self { count: clamp(count), is_fixed: first.is_fixed || !can_change, too_wide_since: None }
    }

    /// Returns whether `count` has changed, given how many unsettled messages the runtime would have.
    pub(super) fn follow(&mut self, wanted: usize) -> bool {
        let count = usize::from(self.count);
        let is_too_wide = wanted.max(1) * 4 <= count;
        self.too_wide_since = is_too_wide.then(|| self.too_wide_since.unwrap_or_else(Instant::now));
        let is_due =
            wanted > count || self.too_wide_since.is_some_and(|since| since.elapsed() >= PATIENCE);
        if is_due && !self.is_fixed {
            self.count = clamp(if wanted <= 4 { wanted } else { wanted + wanted / 2 });
        }
        usize::from(self.count) != count
    }
}

/// To RabbitMQ, 0 means no limit.
fn clamp(count: usize) -> u16 {
    count.clamp(1, u16::MAX.into()) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_widens_at_once_and_narrows_only_after_a_while() {
        let mut prefetch = Prefetch::new(Credit::new(1), true);
        assert!((1..=2000).filter(|wanted| prefetch.follow(*wanted)).count() < 20);
        assert!((2000..=3000).contains(&prefetch.count) && !prefetch.follow(1));
        tokio::time::advance(PATIENCE).await;
        assert!(prefetch.follow(1) && prefetch.count == 1);

        let mut steady = Prefetch::new(Credit::new(1), false);
        assert!(!steady.follow(1000) && steady.count == 256);
    }
}
