//! Logins, TLS, and a cluster that goes away.

use servers::Proxy;
use streambind::SendErrorKind;

use crate::cluster::*;

pub(crate) fn sasl(cluster: &Cluster, mechanism: &str, user: &str, password: &str) -> String {
    format!(
        "kafka.binder: {{ brokers: '127.0.0.1:{}', configuration: {{ security.protocol: SASL_PLAINTEXT, sasl.mechanism: {mechanism},
           sasl.jaas.config: 'org.apache.kafka.common.security.LoginModule required username=\"{user}\" password=\"{password}\";' }} }}",
        cluster.kafka.sasl_port
    )
}

async fn relays(cluster: &Cluster, settings: &str) {
    let app = cluster.start(relay, settings).await;
    cluster.send(&app, [7]).await;
    assert_eq!(cluster.values("$out", 1).await, ["7"]);
}

#[tokio::test]
async fn plain_and_scram_take_their_login_from_jaas() {
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let cluster = Cluster::new();
        relays(&cluster, &sasl(&cluster, mechanism, "alice", r#"se\"cret"#)).await;
    }
    let cluster = Cluster::new();
    let options = format!(
        "kafka: {{ bootstrap-servers: '127.0.0.1:{}', security.protocol: SASL_PLAINTEXT, properties.sasl.mechanism: PLAIN,
                  binder.jaas.options: {{ username: alice, password: 'se\"cret' }} }}",
        cluster.kafka.sasl_port
    );
    relays(&cluster, &options).await;
}

#[tokio::test]
async fn tls_takes_pkcs12_stores_or_pem_and_trusts_nobody_else() {
    let kafka = Cluster::new().kafka;
    let (folder, port) = (kafka.folder.display(), kafka.tls_port);
    let tls = |ssl: &str| {
        format!(
            "kafka: {{ bootstrap-servers: 'localhost:{port}', security.protocol: SSL, ssl: {{ {ssl} }} }}"
        )
    };
    let identity =
        format!("key-store-location: 'file:{folder}/client.p12', key-store-password: secret");
    let stores = format!(
        "{identity}, trust-store-location: {folder}/trust.p12, trust-store-password: secret"
    );
    relays(&Cluster::new(), &tls(&stores)).await;

    let [ca, chain, key] = ["ca.pem", "client.pem", "client.key"]
        .map(|file| std::fs::read_to_string(kafka.folder.join(file)).unwrap());
    let key = key.replace('\n', " ");
    let inline = format!(
        "trust-store-type: PEM, trust-store-certificates: {ca:?}, key-store-certificate-chain: {chain:?}, key-store-key: {key:?}"
    );
    relays(&Cluster::new(), &tls(&inline)).await;

    let untrusted =
        within(Cluster::new().builder(relay, &tls(&identity)).start()).await.unwrap_err();
    assert_has(untrusted, &["certificate verify failed", "`ssl` stores"]);
}

#[tokio::test]
async fn while_the_cluster_is_away_health_is_down_and_a_send_fails_and_then_all_goes_on() {
    let cluster = Cluster::new();
    let proxy = Proxy::start_for_kafka(cluster.kafka.port).await.unwrap();
    let settings = format!(
        "kafka.binder.brokers: '127.0.0.1:{}', default.producer.send-timeout: 1s, @c.configuration.session.timeout.ms: 3000",
        proxy.port
    );
    let app = cluster.start(relay, &settings).await;
    proxy.refuse();
    health_says(&app, "no broker can be reached").await;
    assert_eq!(app.bridge().send("f-out-0", 1).await.unwrap_err().kind(), SendErrorKind::Timeout);
    proxy.reset();
    cluster.produce("$in", 0, None, Some(b"2"), &[]).await;
    assert_eq!(cluster.values("$out", 1).await, ["2"]);
    eventually("good health", async || app.health().is_up()).await;
}
