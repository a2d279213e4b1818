//! Ack mode x retry x recoverer x kind of failure: where the message ends.

use std::time::Duration;

use streambind::{Function, Outputs, prelude::*};

use crate::support::{Log, Rig, run_out};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Failure {
    /// Fails on the first call only.
    ErrorOnce,
    Error,
    Panic,
    Timeout,
    Reject,
    Requeue,
    Discard,
    Undecodable,
    UnencodableOutput,
    RefusedOutput,
    // The rest need an `Ack`.
    AckDropped,
    AckDroppedLater,
    AckRejected,
    AckRejectedLater,
    AckRequeued,
    AckedThenError,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    /// Handled on its first delivery.
    Output,
    /// Handled on its second.
    OutputAfterRequeue,
    DeadLetter,
    BrokersDeadLetter,
    RecovererFunction,
    Discarded,
}

use End::*;
use Failure::*;

/// How a failure goes on.
enum Path {
    Retried,
    Recovered,
    Ends(End),
}

const FAILURES: [(Failure, Path); 16] = [
    (ErrorOnce, Path::Retried),
    (Error, Path::Retried),
    (Panic, Path::Retried),
    (Timeout, Path::Retried),
    (Reject, Path::Recovered),
    (Requeue, Path::Ends(OutputAfterRequeue)),
    (Discard, Path::Ends(Discarded)),
    (Undecodable, Path::Recovered),
    (UnencodableOutput, Path::Recovered),
    (RefusedOutput, Path::Recovered),
    (AckDropped, Path::Retried),
    (AckDroppedLater, Path::Recovered),
    (AckRejected, Path::Recovered),
    (AckRejectedLater, Path::Recovered),
    (AckRequeued, Path::Ends(OutputAfterRequeue)),
    (AckedThenError, Path::Retried),
];

/// Each recoverer, and where it puts a message in `auto` or `manual` mode, and in `none` mode.
const RECOVERERS: [(&str, End, End); 6] = [
    ("dead-letter", DeadLetter, DeadLetter),
    ("nack", BrokersDeadLetter, DeadLetter),
    ("requeue", OutputAfterRequeue, OutputAfterRequeue),
    ("discard", Discarded, Discarded),
    ("mend", RecovererFunction, RecovererFunction),
    ("cannotMend", DeadLetter, DeadLetter),
];

#[tokio::test(start_paused = true)]
async fn every_cell_ends_where_the_table_says_with_nothing_unacknowledged() {
    let mut cells = 0;
    for mode in ["auto", "manual", "none"] {
        for max_attempts in [1, 3] {
            for (recoverer, end, end_in_none_mode) in RECOVERERS {
                let recovered = if mode == "none" { end_in_none_mode } else { end };
                let failures = if mode == "manual" { &FAILURES[..] } else { &FAILURES[..10] };
                for (failure, path) in failures {
                    let expected = match path {
                        Path::Retried if *failure == ErrorOnce && max_attempts > 1 => (Output, 2),
                        Path::Retried => (recovered, max_attempts),
                        Path::Recovered => (recovered, 1),
                        Path::Ends(end) => (*end, 1),
                    };
                    let cell = format!("{mode}, {max_attempts} attempts, {recoverer}, {failure:?}");
                    println!("{cell}: {expected:?}");
                    assert_eq!(
                        run(mode, max_attempts, recoverer, *failure).await,
                        expected,
                        "{cell}"
                    );
                    cells += 1;
                }
            }
        }
    }
    assert_eq!(cells, 432);
}

/// Sends a failing message and then a good one. Returns where the first ended, and how often it
/// was tried on its first delivery.
async fn run(mode: &str, max_attempts: usize, recoverer: &str, failure: Failure) -> (End, usize) {
    let f = match mode {
        "manual" => Function::function(
            "f",
            |input: Message<Input>, ack: Ack, failure: State<Failure>, tries: State<Tries>| {
                handle(input, Some(ack), failure.0, tries.0)
            },
        ),
        _ => Function::function(
            "f",
            |input: Message<Input>, failure: State<Failure>, tries: State<Tries>| {
                handle(input, None, failure.0, tries.0)
            },
        ),
    };
    let settings = format!(
        "memory.binder.max-message-size: 1KB,
         default.consumer: {{ ack-mode: {mode}, max-attempts: {max_attempts}, recoverer: {recoverer}, timeout: 5s }}"
    );
    let (rig, tries, mended) = (Rig::default(), Tries::default(), Log::<ErrorMessage>::default());
    // A payload that does not fit is read again, to name the field.
    DECODE_FAILURES.set(2 * usize::from(failure == Undecodable));
    let builder = rig.builder(f, &settings).function(mend).function(cannot_mend);
    let app =
        builder.state(failure).state(tries.clone()).state(mended.clone()).start().await.unwrap();
    app.bridge().send_all("in", [Message::new(1).with_id("first"), Message::new(2)]).await.unwrap();
    run_out().await;

    assert_eq!(rig.stats("in.g"), (0, 0), "nothing stays queued or unacknowledged");
    assert!(app.health().is_up());
    let outputs = rig.numbers("out.g");
    assert_eq!(
        outputs.iter().filter(|output| **output == 20).count(),
        1,
        "the next message is handled"
    );
    let mut ends = Vec::new();
    ends.extend(
        outputs
            .iter()
            .filter(|o| **o != 20)
            .map(|o| if *o == 11 { OutputAfterRequeue } else { Output }),
    );
    for letter in rig.messages("in.g.dlq") {
        assert_eq!((letter.id.to_string(), letter.payload), ("first".into(), Some("1".into())));
        ends.push(if letter.headers.get("x-exception-message").is_some() {
            DeadLetter
        } else {
            BrokersDeadLetter
        });
    }
    ends.extend(
        mended
            .take()
            .iter()
            .inspect(|failed| assert_eq!(failed.message().id(), "first"))
            .map(|_| RecovererFunction),
    );
    ends.extend((0..app.metrics("f-in-0").unwrap().discarded).map(|_| Discarded));
    app.shutdown().await.unwrap();
    assert_eq!(ends.len(), 1, "the message ends in one place, not in {ends:?}");
    (ends[0], tries.len() + usize::from(failure == Undecodable))
}

type Tries = Log<()>;

/// Fails the first delivery of message 1, as `failure` says.
async fn handle(
    input: Message<Input>,
    ack: Option<Ack>,
    failure: Failure,
    tries: Tries,
) -> Result<Outputs<Reply>, HandlerError> {
    let number = input.payload().0;
    let fails = number == 1 && !input.redelivered();
    if fails {
        tries.push(());
    }
    if !fails || (failure == ErrorOnce && input.attempt() > 1) {
        ack.into_iter().for_each(Ack::ack);
        return Ok(Outputs::value(Reply::Number(number * 10 + u32::from(input.redelivered()))));
    }
    let later = |ack: Option<Ack>, act: fn(Ack)| {
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            ack.map(act)
        })
    };
    match failure {
        ErrorOnce | Error | Undecodable => return Err("it failed".into()),
        Panic => std::panic::resume_unwind(Box::new("it panicked")),
        Timeout => std::future::pending().await,
        Reject => return Err(HandlerError::reject("no")),
        Requeue => return Err(HandlerError::requeue("later")),
        Discard => return Err(HandlerError::discard("never")),
        UnencodableOutput | RefusedOutput => {
            ack.into_iter().for_each(Ack::ack);
            let output = if failure == RefusedOutput {
                Reply::Huge("x".repeat(2000))
            } else {
                Reply::Unencodable
            };
            return Ok(Outputs::value(output));
        }
        AckDropped => return Ok(Outputs::value(Reply::Number(10))),
        AckDroppedLater => drop(later(ack, drop)),
        AckRejected => ack.unwrap().reject(),
        AckRejectedLater => drop(later(ack, Ack::reject)),
        AckRequeued => ack.unwrap().requeue(),
        AckedThenError => {
            ack.unwrap().ack();
            return Err("it failed after all".into());
        }
    }
    Ok(Outputs::none())
}

#[consumer]
fn mend(failed: ErrorMessage, State(mended): State<Log<ErrorMessage>>) {
    mended.push(failed);
}

#[consumer]
fn cannot_mend(_: ErrorMessage) -> Result<(), String> {
    Err("the recoverer failed too".into())
}

thread_local!(static DECODE_FAILURES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// A number that can be made to fail decoding once, so that a requeue of it comes to an end.
#[derive(serde::Deserialize)]
#[serde(try_from = "u32")]
struct Input(u32);

impl TryFrom<u32> for Input {
    type Error = &'static str;

    fn try_from(number: u32) -> Result<Self, Self::Error> {
        if DECODE_FAILURES.replace(DECODE_FAILURES.get().saturating_sub(1)) > 0 {
            Err("not this time")
        } else {
            Ok(Self(number))
        }
    }
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Reply {
    Number(u32),
    Huge(String),
    #[serde(skip)]
    Unencodable,
}
