use serde_json::Value;
use servers::Proxy;
use streambind::prelude::*;

use crate::host::*;

#[tokio::test]
async fn the_next_address_takes_over_from_one_that_is_gone() {
    let host = Host::new().await;
    let (first, second) = (
        Proxy::start(host.rabbit.port).await.unwrap(),
        Proxy::start(host.rabbit.port).await.unwrap(),
    );
    let addresses = format!(
        "amqp://guest:guest@127.0.0.1:{}/{}, 127.0.0.1:{}",
        first.port, host.name, second.port
    );
    let (app, seen) = host
        .watch(&format!("rabbitmq: {{ addresses: '{addresses}', virtual-host: overridden }}"))
        .await;
    drop(first);
    app.bridge().send("in", "over").await.unwrap();
    assert_eq!(texts(&seen, 1).await[0], "over");

    drop(second);
    health_says(&app, "cannot connect").await;
    within(app.shutdown()).await.unwrap();
}

#[tokio::test]
async fn heartbeats_find_a_stalled_link_and_an_anonymous_queue_comes_back() {
    let host = Host::new().await;
    let proxy = Proxy::start(host.rabbit.port).await.unwrap();
    let logs = Captured::start();
    let (app, seen) = host
        .watch(&format!(
            "rabbitmq: {{ port: {}, requested-heartbeat: 1 }}, bindings.f-in-0.group: ''",
            proxy.port
        ))
        .await;
    proxy.stall();
    app.bridge().send("in", "after the stall").await.unwrap();
    assert_eq!(texts(&seen, 1).await[0], "after the stall");
    assert_has(logs.text(), &["binder rabbit: connection lost", "heartbeat"]);
}

#[tokio::test]
async fn everything_is_declared_again_on_a_broker_that_comes_back_empty() {
    let host = Host::new().await;
    let (app, seen) = host.watch("$c.auto-bind-dlq: true").await;
    let before = host.topology();
    host.api("DELETE", "vhosts/@", Value::Null);
    health_says(&app, "binder rabbit").await;
    host.api("PUT", "vhosts/@", serde_json::json!({}));
    host.rabbit.permit(&host.name, "guest", ".*").unwrap();
    for name in ["f-out-0", "in"] {
        app.bridge().send(name, "again").await.unwrap();
    }
    assert_eq!(texts(&seen, 1).await, ["again"]);
    assert!(before.iter().all(|line| host.topology().contains(line)));
}

#[tokio::test]
async fn tls_takes_pkcs12_stores_or_a_pem_bundle_and_trusts_nobody_else() {
    let host = Host::new().await;
    let (folder, port) = (host.rabbit.folder.display(), host.rabbit.tls_port);
    let server = format!("spring.rabbitmq: {{ host: localhost, port: {port} }}\n");
    let stores = format!(
        "{server}spring.rabbitmq.ssl: {{ enabled: true, trust-store: 'file:{folder}/trust.p12', trust-store-password: secret,
           key-store: {folder}/client.p12, key-store-password: secret }}\n"
    );
    let bundle = format!(
        "{server}spring.rabbitmq.ssl.bundle: broker\n\
         spring.ssl.bundle.pem.broker: {{ truststore.certificate: {folder}/ca.pem,
           keystore: {{ certificate: {folder}/client.pem, private-key: {folder}/client.key }} }}\n"
    );
    for yaml in [&stores, &bundle] {
        let app = host
            .builder(relay, "bindings.f-out-0.producer.required-groups: g")
            .config_yaml(yaml)
            .start()
            .await
            .unwrap();
        app.bridge().send("in", 7).await.unwrap();
        assert_eq!(host.bodies("out.g", 1).await, ["7"]);
        app.shutdown().await.unwrap();
    }
    for (change, cause) in [
        ("ssl.trust-store: ''", "invalid peer certificate"),
        ("host: 127.0.0.1", "not valid for name"),
        ("ssl.key-store-password: wrong", "nor PKCS12 with this password"),
    ] {
        let builder = host
            .builder(relay, "")
            .config_yaml(&stores)
            .config_yaml(format!("spring.rabbitmq.{change}"));
        assert_has(within(builder.start()).await.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn named_binders_join_two_brokers_in_one_app() {
    let (east, west) = (Host::new().await, Host::new().await);
    let binder = |host: &Host| {
        format!("{{ type: rabbit, environment: {{ {} }} }}", host.yaml(host.rabbit.port).trim())
    };
    let yaml = format!(
        "spring.cloud.stream:
           binders: {{ east: {}, west: {} }}
           bindings:
             f-in-0: {{ binder: east, destination: same, group: g }}
             f-out-0: {{ binder: west, destination: same, producer.required-groups: g }}",
        binder(&east),
        binder(&west)
    );
    let _app = App::builder().config_yaml(yaml).function(relay).start().await.unwrap();
    east.publish("same", "", b"7", Default::default()).await;
    assert_eq!(west.bodies("same.g", 1).await, ["7"]);
}
