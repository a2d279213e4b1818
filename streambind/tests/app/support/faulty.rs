//! A binder, written with the public API alone, that adds a remote broker's troubles to another.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use streambind::{binder::*, memory::MemoryBinder};
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) connect_error: Option<ErrorKind>,
    /// Confirms stay away, though the broker has the messages.
    pub(crate) withholds_confirms: bool,
    /// The next messages to a destination get these errors, and do not arrive.
    pub(crate) send_errors: VecDeque<Option<ErrorKind>>,
    pub(crate) dead_letter_error: Option<ErrorKind>,
    pub(crate) publisher_error: Option<ErrorKind>,
    /// Puts each message in the lane of its number modulo this.
    pub(crate) lanes: Option<u32>,
    pub(crate) settles_in_order: bool,
    pub(crate) lacks_delays: bool,

    pub(crate) connects: Vec<(u32, Instant)>,
    pub(crate) settlements: Vec<Settlement>,
    /// For each publish to `out`: how many messages it had, and how many were unconfirmed.
    pub(crate) publishes: Vec<(usize, usize)>,
    pub(crate) dead_letter_attempts: usize,
    waiting: Vec<Waker>,
}

#[derive(Clone, Default)]
pub(crate) struct Faults(Arc<Mutex<Script>>);

impl Faults {
    pub(crate) fn with<R>(&self, change: impl FnOnce(&mut Script) -> R) -> R {
        let mut script = self.0.lock();
        script.waiting.drain(..).for_each(Waker::wake);
        change(&mut script)
    }

    pub(crate) fn around(&self, binder: MemoryBinder) -> impl Binder + Clone {
        Faulty(binder, self.clone())
    }
}

#[derive(Clone)]
struct Faulty<T>(T, Faults);

fn check(kind: Option<ErrorKind>) -> Result<(), BinderError> {
    kind.map_or(Ok(()), |kind| Err(BinderError::new(kind, format!("scripted {kind:?} fault"))))
}

#[async_trait]
impl Binder for Faulty<MemoryBinder> {
    fn declare_keys(&self, schema: &mut Schema) {
        self.0.declare_keys(schema);
    }

    fn configure(&mut self, settings: &Section<'_>) {
        self.0.configure(settings);
    }

    fn plan_input(&mut self, source: &Source, settings: &Section<'_>) {
        self.0.plan_input(source, settings);
    }

    fn plan_output(&mut self, binding: &str, is_partitioned: bool, settings: &Section<'_>) {
        self.0.plan_output(binding, is_partitioned, settings);
    }

    fn declare(&mut self, declarations: &dyn std::any::Any) -> bool {
        self.0.declare(declarations)
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.0.capabilities();
        capabilities.settles_in_order = self.1.0.lock().settles_in_order;
        capabilities.has_delays = !self.1.0.lock().lacks_delays;
        capabilities
    }

    fn queue_name(&self, queue: Queue<'_>) -> String {
        self.0.queue_name(queue)
    }

    async fn connect(&self, attempt: u32) -> Result<Arc<dyn Connection>, BinderError> {
        self.1.0.lock().connects.push((attempt, Instant::now()));
        check(self.1.0.lock().connect_error)?;
        Ok(Arc::new(Faulty(self.0.connect(attempt).await?, self.1.clone())))
    }
}

#[async_trait]
impl Connection for Faulty<Arc<dyn Connection>> {
    async fn provision(&self, source: &Source) -> Result<(), BinderError> {
        self.0.provision(source).await
    }

    async fn subscribe(
        &self,
        source: &Source,
        credit: Credit,
    ) -> Result<Box<dyn Subscription>, BinderError> {
        Ok(Box::new(Faulty(self.0.subscribe(source, credit).await?, self.1.clone())))
    }

    async fn publisher(&self, target: &Target) -> Result<Box<dyn Publisher>, BinderError> {
        let inner = self.0.publisher(target).await?;
        if matches!(target, Target::Destination { name, .. } if name == "in") {
            return Ok(inner);
        }
        check(self.1.0.lock().publisher_error)?;
        let connection = self.0.clone();
        Ok(Box::new(FaultyPublisher {
            inner,
            faults: self.1.clone(),
            is_for_dead_letters: matches!(target, Target::DeadLetters(_)),
            confirms: VecDeque::new(),
            lost: Box::pin(async move { connection.lost().await }),
        }))
    }

    async fn depth(&self, queue: Queue<'_>) -> Result<u64, BinderError> {
        self.0.depth(queue).await
    }

    async fn browse(&self, queue: Queue<'_>, limit: usize) -> Result<Vec<Envelope>, BinderError> {
        self.0.browse(queue, limit).await
    }

    async fn rewind(&self, source: &Source, since: SystemTime) -> Result<(), BinderError> {
        self.0.rewind(source, since).await
    }

    fn delayed(&self) -> Option<(usize, Duration)> {
        self.0.delayed()
    }

    async fn lost(&self) -> BinderError {
        self.0.lost().await
    }

    async fn close(&self) -> Result<(), BinderError> {
        self.0.close().await
    }
}

#[async_trait]
impl Subscription for Faulty<Box<dyn Subscription>> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit,
        deliveries: &mut Vec<Delivery>,
    ) -> Poll<Result<(), BinderError>> {
        let Some(lanes) = self.1.0.lock().lanes else {
            return self.0.poll_receive(cx, credit, deliveries);
        };
        let mut runs = Vec::new();
        ready!(self.0.poll_receive(cx, credit, &mut runs))?;
        for run in &runs {
            deliveries.extend(run.messages.iter().map(|message| {
                let mut delivery = Delivery::new(message.clone(), run.redeliveries);
                delivery.lane = Some(
                    serde_json::from_slice::<u32>(message.payload.as_ref().unwrap()).unwrap()
                        % lanes,
                );
                delivery
            }));
        }
        Poll::Ready(Ok(()))
    }

    fn settle(&mut self, settlements: &[Settlement]) {
        self.1.0.lock().settlements.extend_from_slice(settlements);
        self.0.settle(settlements);
    }

    async fn close(self: Box<Self>) -> Result<(), BinderError> {
        self.0.close().await
    }
}

struct FaultyPublisher {
    inner: Box<dyn Publisher>,
    faults: Faults,
    is_for_dead_letters: bool,
    confirms: VecDeque<Confirm>,
    lost: std::pin::Pin<Box<dyn Future<Output = BinderError> + Send>>,
}

impl Publisher for FaultyPublisher {
    fn poll_publish(
        &mut self,
        cx: &mut Context<'_>,
        messages: &Envelopes,
    ) -> Poll<Result<Taken, BinderError>> {
        let mut script = self.faults.0.lock();
        let (error, most) = if self.is_for_dead_letters {
            script.dead_letter_attempts += 1;
            (script.dead_letter_error, 1)
        } else {
            script.publishes.push((messages.len(), self.confirms.iter().map(|c| c.count).sum()));
            script.send_errors.pop_front().map_or((None, messages.len()), |error| (error, 1))
        };
        let confirm = match check(error) {
            Err(error) => Confirm { count: 1, result: Err(error) },
            Ok(()) => match ready!(self.inner.poll_publish(cx, &messages.slice(0..most)))? {
                Taken::Decided(confirm) => confirm,
                Taken::Sent(_) => unreachable!("the in-process broker decides at once"),
            },
        };
        let count = confirm.count;
        self.confirms.push_back(confirm);
        Poll::Ready(Ok(Taken::Sent(count)))
    }

    fn poll_confirm(&mut self, cx: &mut Context<'_>) -> Poll<Confirm> {
        let mut script = self.faults.0.lock();
        if !script.withholds_confirms {
            return Poll::Ready(self.confirms.pop_front().expect("a message awaits its confirm"));
        }
        script.waiting.push(cx.waker().clone());
        self.lost.as_mut().poll(cx).map(|error| Confirm {
            count: 1,
            result: Err(BinderError::new(ErrorKind::Unknown, error)),
        })
    }

    fn full_queue(&self) -> Option<&str> {
        self.inner.full_queue()
    }

    fn obstacle(&self) -> Option<String> {
        self.inner.obstacle()
    }
}
