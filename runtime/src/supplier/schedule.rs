use std::time::Duration;

use jiff::ZonedDateTime;
use tokio::time::{Instant, sleep};

use crate::config::PollerSettings;

/// When a supplier is polled. A time that passes during a poll or a pause is not made up for.
pub(super) struct Schedule<'a> {
    poller: &'a PollerSettings,
    last_start: Option<Instant>,
    /// The calendar may lag the timer a little, and no time must come twice.
    last_cron: Option<ZonedDateTime>,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(poller: &'a PollerSettings) -> Self {
        Self { poller, last_start: None, last_cron: None }
    }

    /// Resolves when the next poll is due. Cancel safe.
    pub(super) async fn next(&mut self) {
        let PollerSettings { cron, fixed_rate, fixed_delay, initial_delay, .. } = self.poller;
        if let Some(cron) = cron {
            let now =
                self.last_cron.clone().into_iter().fold(ZonedDateTime::now(), ZonedDateTime::max);
            let due = cron.after(&now);
            sleep(due.as_ref().map_or(Duration::MAX, |due| now.duration_until(due).unsigned_abs()))
                .await;
            return self.last_cron = due;
        }
        let now = Instant::now();
        let wait = match (self.last_start, fixed_rate) {
            (None, _) => *initial_delay,
            (Some(last), Some(rate)) => rate.saturating_sub(now - last),
            (Some(_), None) => *fixed_delay,
        };
        sleep(wait).await;
        self.last_start = Some(now + wait);
    }
}
