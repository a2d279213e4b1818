use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::*;
use crate::message::Envelope;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    lines: Vec<u32>,
}

fn encode(value: &impl Serialize, content_type: &str) -> Result<Option<Bytes>, CodecError> {
    Encoder::default().encode(value, content_type, None)
}

fn written(value: impl Serialize, content_type: &str) -> Bytes {
    encode(&value, content_type).unwrap().unwrap()
}

fn read<T: DeserializeOwned + 'static>(body: &[u8], content_type: &str) -> Result<T, String> {
    let mut message = Envelope::new(Some(Bytes::copy_from_slice(body)));
    message.headers.insert("contentType", content_type);
    decode(&message, &Format::JSON, |error| error.to_string())
}

#[test]
fn strings_and_bytes_are_written_raw_under_any_label() {
    for content_type in [JSON, "text/plain", "application/octet-stream"] {
        assert_eq!(written("a \"b\"", content_type), "a \"b\"");
        assert_eq!(written(String::from("é"), content_type), "é");
        assert_eq!(written(Some("x"), content_type), "x");
        assert_eq!(written(Bytes::from_static(&[0, 255]), content_type), [0, 255].as_slice());
    }
}

#[test]
fn other_values_are_compact_json() {
    assert_eq!(written(Order { id: 1, lines: vec![2] }, JSON), r#"{"id":1,"lines":[2]}"#);
    assert_eq!(written(vec!["a"], "application/vnd.x+json;v=1"), r#"["a"]"#);
    assert_eq!(written(std::net::Ipv4Addr::LOCALHOST, JSON), r#""127.0.0.1""#);
    assert_eq!(written(BTreeMap::<u8, u8>::new(), "text/plain"), "{}");
}

#[test]
fn payloads_of_every_size_keep_their_bytes_when_buffers_are_reused() {
    let sizes = [0, 1, 2046, 2047, 8192, 300_000, 5];
    let mut encoder = Encoder::default();
    let payloads =
        sizes.map(|size| encoder.encode(&["x".repeat(size)], JSON, None).unwrap().unwrap());
    for (size, payload) in sizes.into_iter().zip(payloads) {
        assert_eq!(read::<[String; 1]>(&payload, JSON).unwrap(), ["x".repeat(size)]);
    }
}

#[test]
fn json_is_never_written_under_a_label_that_it_does_not_fit() {
    let error = encode(&vec![1], "application/avro").unwrap_err().to_string();
    assert!(error.contains("application/avro"), "{error}");
}

#[test]
fn a_result_is_not_a_payload() {
    for result in [Ok(1), Err("no")] {
        assert!(encode(&result, JSON).unwrap_err().to_string().contains("`Result`"));
    }
}

#[test]
fn a_tombstone_differs_from_an_empty_body() {
    assert_eq!(encode(&None::<Order>, JSON).unwrap(), None);
    assert_eq!(
        decode::<Option<Bytes>, _>(&Envelope::new(None), &Format::JSON, |e| e).unwrap(),
        None
    );
    assert_eq!(read::<Option<Bytes>>(b"", JSON).unwrap(), Some(Bytes::new()));
    assert_eq!(read::<Option<String>>(b"", JSON).unwrap(), Some(String::new()));
    assert!(
        decode::<Order, _>(&Envelope::new(None), &Format::JSON, |e| e)
            .unwrap_err()
            .to_string()
            .contains("tombstone")
    );
}

#[test]
fn a_string_is_unquoted_only_if_it_is_a_json_string_labelled_as_json() {
    assert_eq!(read::<String>(br#""hi""#, JSON).unwrap(), "hi");
    assert_eq!(read::<String>(br#""hi""#, "text/plain").unwrap(), r#""hi""#);
    for body in ["hi", r#"{"a":1}"#, r#""hi" she said"#] {
        assert_eq!(read::<String>(body.as_bytes(), JSON).unwrap(), body);
    }
}

#[test]
fn json_decodes_under_a_text_or_vague_label_and_unknown_fields_are_ignored() {
    for label in [
        JSON,
        "text/plain",
        "Application/JSON; charset=UTF-8",
        "\"text/plain\"",
        "application/octet-stream",
    ] {
        let order = read::<Order>(br#"{"id":1,"lines":[],"new":true}"#, label);
        assert_eq!(order.unwrap(), Order { id: 1, lines: vec![] });
    }
}

#[test]
fn a_codec_that_is_not_compiled_in_names_its_feature() {
    assert!(
        read::<Order>(b"", "application/x-protobuf").unwrap_err().contains("feature `protobuf`")
    );
    assert!(encode(&1, "application/protobuf").unwrap_err().to_string().contains("`protobuf`"));
}

#[test]
fn text_is_read_in_its_charset() {
    assert_eq!(read::<String>(b"caf\xe9", "text/plain;charset=ISO-8859-1").unwrap(), "café");
    assert!(read::<String>(b"caf\xe9", "text/plain").unwrap_err().contains("utf-8"));
}

#[test]
fn a_mismatch_names_the_field() {
    let error = read::<Order>(br#"{"id":1,"lines":[1,"x"]}"#, JSON).unwrap_err();
    assert!(error.contains("lines[1]") && error.contains("Order"), "{error}");
}

#[test]
fn deep_nesting_is_refused() {
    let error = read::<serde_json::Value>("[".repeat(100_000).as_bytes(), JSON).unwrap_err();
    assert!(error.contains("recursion limit"), "{error}");
}
