//! Results are told apart by type, not by spelling.

use serde::Serialize;
use streambind::{IntoFunction, Outputs, prelude::*};

use crate::support::*;

#[derive(Serialize)]
struct Invoice {
    cents: u32,
}

type Fallible<T> = std::io::Result<T>;
type Several = Vec<Message<Invoice>>;

/// The bodies that `f` sends for the inputs 1 and 0, with `!` for an input that is dead-lettered.
async fn sent<M>(f: impl IntoFunction<M>) -> Vec<String> {
    let rig = Rig::default();
    let app = rig.start(f, "default.consumer.max-attempts: 1").await;
    send(&app, [1, 0]).await;
    streambind::__private::harness::idle(&app).await;
    let bodies = rig.messages("out.g").into_iter().map(|message| message.payload);
    let text = bodies.map(|body| {
        body.map_or("tombstone".into(), |body| String::from_utf8(body.into()).unwrap())
    });
    text.chain(rig.messages("in.g.dlq").iter().map(|_| "!".into())).collect()
}

macro_rules! cases {
    ($($name:ident($n:ident) -> $ty:ty $body:block => $expected:expr;)*) => {$(
        #[tokio::test]
        async fn $name() {
            #[function(name = "f")]
            async fn asynchronous($n: u32) -> $ty $body
            #[function(name = "f", blocking)]
            fn blocking($n: u32) -> $ty $body
            assert_eq!(sent(asynchronous).await, $expected);
            assert_eq!(sent(blocking).await, $expected);
        }
    )*};
}

cases! {
    a_struct_is_json(n) -> Invoice { Invoice { cents: n } } => [r#"{"cents":1}"#, r#"{"cents":0}"#];
    a_string_is_raw(n) -> String { format!("n={n}") } => ["n=1", "n=0"];
    a_str_is_raw(_n) -> &'static str { "hi" } => ["hi", "hi"];
    bytes_are_raw(n) -> Bytes { vec![b'a' + n as u8].into() } => ["b", "a"];
    a_vec_is_one_payload(n) -> Vec<u32> { vec![n; n as usize] } => ["[1]", "[]"];
    none_sends_nothing(n) -> Option<u32> { (n > 0).then_some(n) } => ["1"];
    a_message_of_none_is_a_tombstone(n) -> Message<Option<u32>> { Message::new((n > 0).then_some(n)) } => ["1", "tombstone"];
    messages_are_sent_one_by_one(n) -> Several { (0..2 * n).map(|cents| Message::new(Invoice { cents })).collect() } => [r#"{"cents":0}"#, r#"{"cents":1}"#];
    an_anyhow_error_fails(n) -> anyhow::Result<u32> { anyhow::ensure!(n > 0); Ok(n) } => ["1", "!"];
    an_alias_of_result_fails(n) -> Fallible<Option<Message<u32>>> { if n > 0 { Ok(Some(Message::new(n))) } else { Err(std::io::Error::other("no")) } } => ["1", "!"];
    a_serializable_error_is_no_payload(n) -> Result<u32, String> { if n > 0 { Ok(n) } else { Err("no".into()) } } => ["1", "!"];
    a_result_in_an_option_fails(n) -> Option<Result<u32, String>> { Some(if n > 0 { Ok(n) } else { Err("no".into()) }) } => ["1", "!"];
    a_result_in_a_message_is_refused(n) -> Message<Result<u32, String>> { Message::new(Ok(n)) } => ["!", "!"];
    the_closures_form_works_too(n) -> Outputs<u32> { Outputs::value(n) } => ["1", "0"];
    a_panic_fails(n) -> u32 { if n > 0 { n } else { std::panic::resume_unwind(Box::new("boom")) } } => ["1", "!"];
    messages_go_all_or_none(n) -> Vec<Message<Option<Result<u32, u32>>>> { vec![Message::new(None), Message::new((n == 0).then_some(Ok(n)))] } => ["tombstone", "tombstone", "!"];
}
