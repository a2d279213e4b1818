//! What the pipeline has done, and whether that is everything.

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) supplied: u64,
    pub(crate) shipped: u64,
    pub(crate) audited: u64,
    pub(crate) cents: u128,
    pub(crate) large: u64,
    pub(crate) alerts: u64,
    pub(crate) dead: u64,
    pub(crate) has_failed_once: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Tally(watch::Sender<Counts>);

impl Tally {
    pub(crate) fn update<R: Default>(&self, change: impl FnOnce(&mut Counts) -> R) -> R {
        let mut result = R::default();
        self.0.send_modify(|counts| result = change(counts));
        result
    }

    /// Adds one to a count, and prints the text if it is among the first five.
    pub(crate) fn show_first_few(
        &self,
        count: fn(&mut Counts) -> &mut u64,
        text: impl FnOnce() -> String,
    ) {
        self.update(|counts| {
            *count(counts) += 1;
            if *count(counts) <= 5 {
                println!("{}", text());
            }
        });
    }

    /// Waits until `orders` orders have each reached the end of their way.
    pub(crate) async fn wait_for(&self, orders: u64) {
        let is_done =
            |c: &Counts| c.shipped.min(c.audited) + c.dead >= orders && c.alerts >= c.large;
        let _ = self.0.subscribe().wait_for(is_done).await;
    }

    pub(crate) fn summary(&self, retries: u64) -> String {
        let Counts { supplied, shipped, audited, cents, alerts, dead, .. } = *self.0.borrow();
        format!(
            "{supplied} orders: {shipped} shipped and {audited} audited, worth {cents} cents; \
             retries: {retries}, alerts: {alerts}, dead letters: {dead}"
        )
    }
}
