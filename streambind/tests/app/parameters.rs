use serde::Deserialize;
use streambind::{Context, FromContext, Needs, prelude::*, testing::TestApp};

use crate::support::*;

#[derive(Debug, Deserialize)]
struct Order {
    id: u32,
}

#[derive(Clone)]
struct Prefix(&'static str);

/// An extractor that builds on another.
struct Tenant(String);

impl FromContext for Tenant {
    fn from_context(cx: &Context<'_>) -> Result<Self, HandlerError> {
        let State(Prefix(prefix)) = State::from_context(cx)?;
        let name = cx.headers().and_then(|headers| headers.get_str("tenant"));
        Ok(Self(format!("{prefix}{}", name.ok_or_else(|| HandlerError::reject("no tenant"))?)))
    }

    fn declare(needs: &mut Needs) {
        State::<Prefix>::declare(needs);
    }
}

#[function]
fn describe(
    order: Message<Option<Order>>,
    Tenant(tenant): Tenant,
    State(version): State<u8>,
) -> String {
    let id = order.payload().as_ref().map(|order| order.id);
    format!(
        "v{version} {tenant} {id:?} {} {:?}",
        order.id(),
        order.key().map(String::from_utf8_lossy)
    )
}

fn builder() -> streambind::AppBuilder {
    App::builder().config_yaml("").function(describe).state(2u8)
}

#[tokio::test]
async fn a_handler_gets_the_message_state_and_its_own_extractors() {
    let app = TestApp::start(builder().state(Prefix("@"))).await.unwrap();
    let message = |body| Message::new(body).with_header("tenant", "acme").with_id("m");
    app.send("describe-in-0", message(Some(r#"{"id":7}"#))).await;
    app.send("describe-in-0", message(Some("{"))).await;
    app.send("describe-in-0", r#"{"id":8}"#).await;
    app.send("describe-in-0", message(None).with_key("k")).await;
    assert_eq!(
        app.received::<String>("describe-out-0").await,
        ["v2 @acme Some(7) m None", r#"v2 @acme None m Some("k")"#]
    );
    let letters = app.dead_letters("describe-in-0").await;
    assert_eq!(
        (letters.len(), letters[0].bytes(), letters[1].error()),
        (2, b"{".as_slice(), "no tenant")
    );
    assert_has(letters[0].error(), &["cannot decode application/json", "Order", "line 1 column 1"]);
}

#[tokio::test]
async fn missing_state_fails_at_start_up() {
    assert_has(
        TestApp::start(builder()).await.unwrap_err(),
        &["`describe` takes `State<", "Prefix>`", ".state("],
    );
}
