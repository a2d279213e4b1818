use std::collections::BTreeMap;

use prost::Message as _;
use serde::{Deserialize, Serialize};
use streambind::{Codec, Decoding, Envelope, FormatError, IntoFunction, Proto, prelude::*};

use crate::support::*;

#[derive(Serialize, Deserialize, prost::Message)]
struct Order {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(string, tag = "2")]
    item: String,
}

fn order() -> Order {
    Order { id: 7, item: "tea".into() }
}

const JSON: &str = r#"{"id":7,"item":"tea"}"#;

#[function(name = "f")]
fn relay(order: Order) -> Order {
    order
}

/// Sends bodies, each with its label, and gives the outputs and the errors.
async fn pass<M>(
    f: impl IntoFunction<M>,
    settings: &str,
    sent: &[(&str, &[u8])],
) -> (Vec<(String, Bytes)>, String) {
    let rig = Rig::default();
    let app = rig.start(f, settings).await;
    let message = |(label, body): &(&str, &[u8])| {
        Message::new(Bytes::copy_from_slice(body)).with_header("contentType", *label)
    };
    app.bridge().send_all("in", sent.iter().map(message)).await.unwrap();
    run_out().await;
    let output = |sent: Envelope| {
        (sent.headers.get_str("contentType").unwrap().into(), sent.payload.unwrap())
    };
    (rig.messages("out.g").into_iter().map(output).collect(), rig.errors())
}

fn one(label: &str, body: impl AsRef<[u8]>) -> Vec<(String, Bytes)> {
    vec![(label.into(), Bytes::copy_from_slice(body.as_ref()))]
}

#[tokio::test(start_paused = true)]
async fn json_passes_through_each_kind_of_parameter_unchanged() {
    #[function(name = "f")]
    fn bytes(body: Bytes) -> Bytes {
        body
    }
    #[function(name = "f")]
    fn text(body: String) -> String {
        body
    }
    #[function(name = "f")]
    fn map(
        fields: BTreeMap<String, serde_json::Value>,
    ) -> Option<BTreeMap<String, serde_json::Value>> {
        (fields["item"] == "tea").then_some(fields)
    }
    #[function(name = "f")]
    fn lists(lists: Vec<Vec<Order>>) -> Vec<Vec<Order>> {
        lists
    }
    let (label, sent) = ("application/json", [("application/json", JSON.as_bytes())]);
    let outputs = [
        pass(relay, "", &sent).await,
        pass(bytes, "", &sent).await,
        pass(text, "", &sent).await,
        pass(map, "", &sent).await,
    ];
    assert_eq!(outputs.map(|(outputs, _)| outputs), [(); 4].map(|()| one(label, JSON)));
    let nested = format!("[[{JSON}],[]]");
    assert_eq!(pass(lists, "", &[(label, nested.as_bytes())]).await.0, one(label, &nested));
    assert_eq!(pass(text, "", &[("text/plain", b"oleg")]).await.0, one(label, "oleg"));
    assert_eq!(
        pass(text, "bindings.f-out-0.content-type: text/plain", &sent).await.0,
        one("text/plain", JSON)
    );
}

#[tokio::test(start_paused = true)]
async fn each_message_chooses_its_codec_and_a_misfit_is_dead_lettered_with_its_field() {
    let packed = rmp_serde::to_vec_named(&order()).unwrap();
    let misfit = rmp_serde::to_vec_named(&serde_json::json!({ "id": "seven" })).unwrap();
    let sent = [
        ("Application/X-MsgPack; v=1", &packed[..]),
        ("application/msgpack", &misfit),
        ("foo/baz", JSON.as_bytes()),
    ];
    let (outputs, errors) = pass(relay, "", &sent).await;
    assert_eq!(outputs, one("application/json", JSON));
    assert_has(errors, &["id: ", "cannot decode foo/baz", "has no codec"]);

    let keyed = "bindings.f-out-0: { content-type: application/msgpack, producer: { partition-key-expression: payload.id, partition-selector-expression: hashCode(), partition-count: 5 } }";
    let rig = Rig::default();
    rig.start(relay, keyed).await.bridge().send("f-out-0", order()).await.unwrap();
    assert_eq!(rig.messages("out.g-2")[0].payload.as_deref(), Some(&packed[..]));
}

#[tokio::test(start_paused = true)]
async fn deep_message_pack_is_refused() {
    #[function(name = "f")]
    fn any(value: serde_json::Value) -> bool {
        value.is_null()
    }
    assert_has(
        pass(any, "", &[("application/msgpack", &[0x91; 100_000])]).await.1,
        &["cannot decode"],
    );
}

#[tokio::test(start_paused = true)]
async fn protobuf_needs_its_wrapper_and_its_content_type() {
    #[function(name = "f")]
    fn proto(order: Option<Proto<Order>>) -> Option<Proto<Order>> {
        order
    }
    let (label, encoded) = ("application/x-protobuf", order().encode_to_vec());
    let sent = [
        ("application/octet-stream", &encoded[..]),
        (label, &[0x12, 1, 0xff]),
        ("application/json", JSON.as_bytes()),
    ];
    let settings = "default.content-type: application/x-protobuf";
    let (outputs, errors) = pass(proto, settings, &sent).await;
    assert_eq!(outputs, one(label, &encoded));
    assert_has(
        errors,
        &["Order.item: invalid string", "expected the content type application/x-protobuf"],
    );
    assert_has(
        pass(proto, "", &[(label, &encoded)]).await.1,
        &["set `content-type: application/x-protobuf`"],
    );
    assert_has(pass(relay, settings, &sent[2..]).await.1, &["must be a `Proto<T>`"]);
}

/// JSON, back to front.
struct Mirror;

impl Codec for Mirror {
    const CONTENT_TYPES: &[&str] = &["foo/bar"];

    fn encode(value: &impl Serialize, body: &mut Vec<u8>) -> Result<(), FormatError> {
        body.extend(serde_json::to_vec(value)?.iter().rev());
        Ok(())
    }

    fn decode(body: &[u8], payload: Decoding<'_>) -> Result<(), FormatError> {
        payload.read(serde_json::from_slice::<serde_json::Value>(&Vec::from_iter(
            body.iter().rev().copied(),
        ))?)
    }
}

streambind::register_codec!(Mirror);

#[tokio::test(start_paused = true)]
async fn a_codec_of_the_users_own_serves_its_content_type_and_a_wildcard_that_fits_it() {
    let mirrored = Vec::from_iter(JSON.bytes().rev());
    for content_type in ["foo/bar", "foo/*"] {
        let settings = format!("default.content-type: {content_type}");
        assert_eq!(
            pass(relay, &settings, &[("foo/bar", &mirrored)]).await.0,
            one("foo/bar", &mirrored)
        );
    }
    let sent = [("foo/bar", &mirrored[..])];
    assert_eq!(
        pass(relay, "default.content-type: application/*+json", &sent).await.0,
        one("application/json", JSON)
    );
}
