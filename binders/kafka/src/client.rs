//! What librdkafka's clients have in common: blocking calls, and errors that come by callback.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use rdkafka::{
    ClientContext,
    client::Client,
    config::RDKafkaLogLevel,
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use streambind_runtime::binder::{BinderError, ErrorKind};
use tokio::sync::{oneshot, watch};

/// For one call to the cluster. The runtime tries again.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// librdkafka tries each address in turn, and may say that all are down before it has.
const SECOND_CHANCE: Duration = Duration::from_secs(2);

/// Runs a blocking call on a thread that no runtime waits for when it ends.
pub(crate) fn off_thread<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, BinderError> + Send + 'static,
) -> impl Future<Output = Result<T, BinderError>> {
    let (result, outcome) = oneshot::channel();
    let started = spawn("kafka-call", move || drop(result.send(call())));
    async move {
        started?;
        outcome.await.unwrap_or_else(|_| Err(transient("a call to Kafka panicked")))
    }
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), BinderError> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    thread.map(drop).map_err(|error| transient(format_args!("cannot start a thread: {error}")))
}

pub(crate) fn transient(message: impl Display) -> BinderError {
    BinderError::new(ErrorKind::Transient, message)
}

pub(crate) fn lost() -> BinderError {
    BinderError::new(ErrorKind::Unknown, "the connection to Kafka is lost")
}

/// `what` says what could not be done.
pub(crate) fn classify(what: impl Display, error: &KafkaError) -> BinderError {
    match error {
        KafkaError::ClientCreation(why) if why.to_lowercase().contains("sasl") => BinderError::new(
            ErrorKind::Fatal,
            format!(
                "{what}: SASL needs a `sasl.mechanism` of PLAIN or SCRAM, and a `sasl.jaas.config`"
            ),
        ),
        KafkaError::ClientCreation(why) => {
            BinderError::new(ErrorKind::Fatal, format!("{what}: {why}"))
        }
        // Its text has the value, which may be a secret.
        KafkaError::ClientConfig(_, _, name, _) => {
            BinderError::new(ErrorKind::Fatal, format!("{what}: `{name}` is not valid"))
        }
        KafkaError::Transaction(error) => {
            BinderError::new(kind(error.code()).0, format!("{what}: {}", error.string()))
        }
        _ => error
            .rdkafka_error_code()
            .map_or_else(|| transient(format!("{what}: {error}")), |code| of_code(&what, code)),
    }
}

pub(crate) fn of_code(what: impl Display, code: Code) -> BinderError {
    let (kind, advice) = kind(code);
    BinderError::new(kind, format!("{what}: {code}{advice}"))
}

const DENIED: &str = "; the user needs an ACL that allows it";

pub(crate) fn is_denial(error: &BinderError) -> bool {
    error.to_string().ends_with(DENIED)
}

fn kind(code: Code) -> (ErrorKind, &'static str) {
    let advice = match code {
        Code::ClusterAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::TopicAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => DENIED,
        Code::InconsistentGroupProtocol => {
            "; give it the `partition.assignment.strategy` of the group's other members"
        }
        Code::InvalidSessionTimeout => "; the broker does not allow this `session.timeout.ms`",
        Code::InvalidTransactionTimeout => {
            "; the broker does not allow this `transaction.timeout.ms`"
        }
        Code::AutoOffsetReset => {
            "; the group has no valid offset, and `auto.offset.reset` is `none`"
        }
        Code::FencedInstanceId => "; another member has the same `group.instance.id`",
        Code::InvalidConfig
        | Code::InvalidGroupId
        | Code::InvalidPartitions
        | Code::InvalidReplicaAssignment
        | Code::PolicyViolation
        | Code::UnsupportedAssignor => "",
        Code::InvalidTopic => return (ErrorKind::Refused, ""),
        _ => return (ErrorKind::Transient, ""),
    };
    (ErrorKind::Fatal, advice)
}

/// How many partitions a topic has; `None` if it does not exist. Blocks.
pub(crate) fn partitions<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
) -> Result<Option<u32>, BinderError> {
    let what = format!("cannot look the topic `{topic}` up");
    let metadata = client
        .fetch_metadata(Some(topic), CALL_TIMEOUT)
        .map_err(|error| classify(&what, &error))?;
    let Some(topic) = metadata.topics().first() else { return Ok(None) };
    match topic.error().map(Code::from) {
        None => Ok(Some(topic.partitions().len() as u32).filter(|count| *count > 0)),
        Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::LeaderNotAvailable) => {
            Ok(None)
        }
        Some(code) => Err(of_code(what, code)),
    }
}

/// The same for a topic that must exist. One that is known to have `least` may take a moment to
/// reach each broker.
pub(crate) fn existing_partitions<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    least: u32,
) -> Result<u32, BinderError> {
    let missing = || {
        transient(format!(
            "the topic `{topic}` does not exist; create it, or see `auto-create-topics`"
        ))
    };
    let patience = if least > 0 { CALL_TIMEOUT } else { Duration::ZERO };
    until_it_works(patience, || {
        partitions(client, topic)?.filter(|count| *count >= least).ok_or_else(missing)
    })
}

/// Waits for a change to spread through the cluster. Blocks.
pub(crate) fn until_it_works<T>(
    patience: Duration,
    look: impl Fn() -> Result<T, BinderError>,
) -> Result<T, BinderError> {
    let start = Instant::now();
    loop {
        match look() {
            Err(error) if error.kind() == ErrorKind::Transient && start.elapsed() < patience => {
                std::thread::sleep(Duration::from_millis(5) + start.elapsed() / 4)
            }
            result => return result,
        }
    }
}

/// What a client has heard about its brokers.
#[derive(Default)]
pub(crate) struct Troubles(watch::Sender<Heard>);

#[derive(Default)]
struct Heard {
    /// The latest failure of a connection.
    reason: String,
    /// A broker would not let the client in.
    is_refusal: bool,
    /// It has found all brokers down since the last call ended. librdkafka may say so only once.
    is_down: bool,
}

impl Troubles {
    pub(crate) fn note(&self, error: &KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", "{reason}");
        let code = error.rdkafka_error_code();
        let is_cut_off =
            ["ransport", "imed out", "destroyed"].iter().any(|sign| reason.contains(sign));
        self.0.send_modify(|heard| match code {
            Some(Code::AllBrokersDown) => heard.is_down = true,
            _ => {
                heard.reason = reason.to_owned();
                heard.is_refusal = match code {
                    Some(Code::Authentication | Code::SaslAuthenticationFailed) => !is_cut_off,
                    Some(Code::SSL) => reason.contains("certificate"),
                    _ => false,
                };
            }
        });
    }

    /// What matters in librdkafka's log also comes as an error, but for a plain disconnection.
    pub(crate) fn note_log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", "{level:?} {facility} {message}");
        if let ("FAIL", Some((_thread, reason))) = (facility, message.split_once("]: ")) {
            self.0.send_if_modified(|heard| {
                if !heard.is_refusal {
                    heard.reason = reason.to_owned();
                }
                false
            });
        }
    }

    /// The error for a refused login or certificate, if that is the latest news.
    pub(crate) fn refusal(&self) -> Option<BinderError> {
        let heard = self.0.borrow();
        let advice = "check `sasl.jaas.config`, `sasl.mechanism` and the `ssl` stores";
        heard.is_refusal.then(|| {
            BinderError::new(ErrorKind::Fatal, format!("Kafka at {}; {advice}", heard.cause()))
        })
    }

    /// Resolves once the client has found all brokers down.
    pub(crate) async fn outage(&self) {
        let _ = self.0.subscribe().wait_for(|heard| heard.is_down).await;
    }

    /// Waits for `call`, unless it becomes plain first that no broker will answer it. An error
    /// gets the cause that the client has heard.
    pub(crate) async fn racing<T>(
        &self,
        call: impl Future<Output = Result<T, BinderError>>,
    ) -> Result<T, BinderError> {
        let mut heard = self.0.subscribe();
        let refused = async { drop(heard.wait_for(|heard| heard.is_refusal).await) };
        let down = async {
            self.outage().await;
            tokio::time::sleep(SECOND_CHANCE).await;
        };
        let result = tokio::select! {
            biased;
            result = call => result,
            () = refused => Err(transient("refused")),
            () = down => Err(transient("no broker can be reached")),
        };
        let result = result.map_err(|error| self.explain(error));
        self.0.send_if_modified(|heard| {
            *heard = Heard::default();
            false
        });
        result
    }

    pub(crate) fn explain(&self, error: BinderError) -> BinderError {
        let cause = self.0.borrow().cause();
        match self.refusal() {
            _ if error.kind() != ErrorKind::Transient || cause.is_empty() => error,
            Some(refusal) => refusal,
            None => transient(format!("{error}; {cause}")),
        }
    }

    pub(crate) fn latest(&self) -> Option<String> {
        Some(self.0.borrow().cause()).filter(|cause| !cause.is_empty())
    }
}

impl Heard {
    /// Without the timings, which would make each repeat look new.
    fn cause(&self) -> String {
        self.reason.split(" (after ").next().unwrap_or_default().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_outage_that_was_reported_before_a_call_ends_that_call_and_no_later_one() {
        let troubles = Troubles::default();
        troubles.note(&KafkaError::Global(Code::AllBrokersDown), "1/1 brokers are down");
        let slow = || tokio::time::sleep(CALL_TIMEOUT).map(Ok);
        assert!(troubles.racing(slow()).await.is_err());
        assert!(troubles.racing(slow()).await.is_ok());
    }
}
