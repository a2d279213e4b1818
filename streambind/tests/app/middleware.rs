use std::time::Duration;

use streambind::{Call, Envelope, Middleware, SendErrorKind, prelude::*};

use crate::support::*;

tokio::task_local!(static CALLER: &'static str);

struct Named(&'static str, Log<String>);

impl Middleware for Named {
    async fn handle(&self, call: Call<'_>) -> Result<(), HandlerError> {
        self.1.push(format!("{} {} #{}", self.0, call.binding(), call.attempt()));
        let result = CALLER.scope(self.0, call.run()).await;
        self.1.push(format!("{} {result:?}", self.0));
        result
    }

    fn send(&self, destination: &str, message: &mut Envelope) -> Result<(), HandlerError> {
        let before = message.headers.get_str("trail").unwrap_or_default();
        message.headers.insert("trail", format!("{before}{}>{destination} ", self.0));
        if destination == "forbidden" { Err("not there".into()) } else { Ok(()) }
    }
}

#[tokio::test(start_paused = true)]
async fn it_surrounds_each_attempt_and_sees_each_send_once_in_order() {
    #[function(name = "f")]
    async fn second_time(number: Message<u32>) -> Result<String, String> {
        advance(1).await;
        if number.attempt() == 1 { Err("no".into()) } else { Ok(CALLER.get().into()) }
    }
    let (rig, seen) = (Rig::default(), Log::<String>::default());
    let builder = rig
        .builder(second_time, "")
        .middleware(Named("a", seen.clone()))
        .middleware(Named("b", seen.clone()));
    let app = builder.start().await.unwrap();
    send(&app, [1]).await;
    run_out().await;
    let expected = [
        "a f-in-0 #1",
        "b f-in-0 #1",
        "b Err(no)",
        "a Err(no)",
        "a f-in-0 #2",
        "b f-in-0 #2",
        "b Ok(())",
        "a Ok(())",
    ];
    assert_eq!(
        (seen.take(), rig.texts("out.g")),
        (expected.map(Into::into).into(), vec!["b".into()])
    );
    assert_eq!(rig.messages("out.g")[0].headers.get_str("trail"), Some("a>in b>in a>out b>out "));

    app.bridge().send_all("new", [1, 2]).await.unwrap();
    assert_eq!(rig.messages("new.unrouted")[1].headers.get_str("trail"), Some("a>new b>new "));
    let error = app.bridge().send("forbidden", 1).await.unwrap_err();
    assert!(error.kind() == SendErrorKind::Refused && error.to_string().contains("not there"));
}

/// Skips 0, panics at 1, doubles the digits of the rest, and gives up on them after a second.
struct Meddler;

impl Middleware for Meddler {
    async fn handle(&self, mut call: Call<'_>) -> Result<(), HandlerError> {
        for message in call.messages_mut() {
            let body = message.payload.clone().unwrap();
            match &*body {
                b"0" => return Ok(()),
                b"1" => panic!("one"),
                _ => message.payload = Some(body.repeat(2).into()),
            }
        }
        tokio::time::timeout(Duration::from_secs(1), call.run()).await.unwrap_or(Ok(()))
    }
}

#[tokio::test(start_paused = true)]
async fn it_can_change_skip_or_cancel_a_call_and_a_dead_letter_is_the_original() {
    #[function]
    fn both(number: u32) -> Vec<Message<u32>> {
        vec![Message::new(2), Message::new(number)]
    }
    #[function]
    async fn picky(number: u32, ack: Ack) -> u32 {
        advance(if number == 44 { 5000 } else { 0 }).await;
        if number == 33 {
            ack.reject()
        } else {
            ack.ack()
        }
        number
    }
    let rig = Rig::default();
    let builder = rig.builder(both, "").function(picky).config_yaml(defined("both|picky"));
    let app = builder.middleware(Meddler).start().await.unwrap();
    send(&app, 0..6).await;
    run_out().await;
    assert_eq!(
        (rig.numbers("out.g"), rig.numbers("in.g.dlq")),
        (vec![2, 22, 2, 33, 2, 55], vec![1, 3, 4])
    );
    assert_eq!(rig.stats("in.g"), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn it_sees_a_whole_batch_and_each_input_of_a_stream() {
    #[function(name = "f")]
    fn sum(batch: Batch<u32>) -> u32 {
        batch.payloads().sum()
    }
    #[function(name = "f")]
    fn flow(numbers: Inputs<u32>) -> impl Stream<Item = u32> {
        numbers.map(Held::into_inner)
    }
    let rigs = [Rig::default(), Rig::default()];
    for (builder, sent) in
        [(rigs[0].builder(sum, ""), &[2, 3][..]), (rigs[1].builder(flow, ""), &[2, 0, 3])]
    {
        let app = builder.middleware(Meddler).start().await.unwrap();
        send(&app, sent.to_vec()).await;
        run_out().await;
    }
    assert_eq!(
        rigs.map(|rig| (rig.numbers("out.g"), rig.stats("in.g"))),
        [(vec![55], (0, 0)), (vec![22, 33], (0, 0))]
    );
}
