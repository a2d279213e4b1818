use std::{
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::{Event, Shared, window::Window};
use crate::{
    binder::{
        Aborted, BinderError, Connection, Credit, Delivery, ErrorKind, Revocation, Settlement,
        Subscription, Transaction,
    },
    link::OpenError,
    observe::Condition,
};

/// A broker that does not answer must not hold up the end of the app.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// A container's subscription, opened again whenever it ends.
pub(super) struct Intake {
    shared: Arc<Shared>,
    condition: Arc<Condition>,
    state: State,
    /// Subscriptions in a row that ended with nothing delivered.
    failures: u32,
    pub(super) has_opened: bool,
}

enum State {
    Opening(BoxFuture<'static, Result<Box<dyn Subscription>, OpenError>>),
    Open(Box<dyn Subscription>),
    Ended,
}

pub(super) enum News {
    Deliveries,
    Revoked(Revocation),
    /// The broker has taken back all that was unsettled.
    Lost,
}

impl Intake {
    pub(super) fn new(shared: Arc<Shared>, is_provisioned: bool) -> Self {
        let condition = Arc::new(shared.parts.monitor.condition(shared.name()));
        let mut intake =
            Self { shared, condition, state: State::Ended, failures: 0, has_opened: false };
        intake.open(is_provisioned);
        intake
    }

    /// Whether a subscription may yet bring messages that there is none to ask for now.
    pub(super) fn is_opening(&self) -> bool {
        matches!(self.state, State::Opening(_))
    }

    pub(super) fn is_full(&self) -> bool {
        matches!(&self.state, State::Open(subscription) if subscription.is_full())
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit,
        into: &mut Vec<Delivery>,
    ) -> Poll<News> {
        if let State::Opening(opening) = &mut self.state {
            self.state = match ready!(opening.as_mut().poll(cx)) {
                Ok(subscription) => {
                    self.condition.clear();
                    self.has_opened = true;
                    self.shared.send(Event::Orders);
                    State::Open(subscription)
                }
                Err(OpenError::Denied(error)) => {
                    self.condition.end_app(error);
                    State::Ended
                }
                Err(OpenError::Closed) => State::Ended,
            };
        }
        let State::Open(subscription) = &mut self.state else { return Poll::Pending };
        if let Poll::Ready(revocation) = subscription.poll_revocation(cx) {
            return Poll::Ready(News::Revoked(revocation));
        }
        let Err(error) = ready!(subscription.poll_receive(cx, credit, into)) else {
            // Where a transaction can still end it, only a commit shows that it works.
            if !self.shared.is_transactional() {
                self.note_progress();
            }
            return Poll::Ready(News::Deliveries);
        };
        into.clear();
        self.fail(&error);
        Poll::Ready(News::Lost)
    }

    pub(super) fn note_progress(&mut self) {
        self.failures = 0;
    }

    /// Ends the subscription.
    pub(super) fn fail(&mut self, error: &BinderError) {
        if error.kind() == ErrorKind::Fatal {
            self.condition.end_app(error);
            self.state = State::Ended;
        } else {
            self.condition
                .set(format_args!("the subscription ended, and will be opened again: {error}"));
            self.failures = self.failures.saturating_add(1);
            self.open(false);
        }
    }

    pub(super) fn settle(&mut self, settlements: &[Settlement]) {
        if let (State::Open(subscription), false) = (&mut self.state, settlements.is_empty()) {
            subscription.settle(settlements);
        }
    }

    pub(super) fn transact(
        &mut self,
        transaction: Transaction,
    ) -> BoxFuture<'static, Result<(), Aborted>> {
        let State::Open(subscription) = &mut self.state else {
            unreachable!("settlements are forgotten with their subscription")
        };
        subscription.transact(transaction)
    }

    pub(super) fn release(&mut self) {
        if let State::Open(subscription) = &mut self.state {
            subscription.release();
        }
    }

    pub(super) async fn close(self) {
        let State::Open(subscription) = self.state else { return };
        let cause = match timeout(CLOSE_TIMEOUT, subscription.close()).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the broker did not answer".into(),
        };
        tracing::warn!(
            "{}: did not close cleanly, so messages may come again: {cause}",
            self.shared.name()
        );
    }

    fn open(&mut self, is_provisioned: bool) {
        let (shared, condition, failures) =
            (self.shared.clone(), self.condition.clone(), self.failures);
        self.state = State::Opening(Box::pin(async move {
            let source = &shared.parts.source;
            let credit = Window::first_credit(&shared.parts);
            let subscribe = |connection: Arc<dyn Connection>| async move {
                // The link provisions each connection, but a queue can also be deleted under one.
                if !is_provisioned {
                    connection.provision(source).await?;
                }
                connection.subscribe(source, credit).await
            };
            shared.parts.link.open(&condition, failures, subscribe).await
        }));
    }
}
