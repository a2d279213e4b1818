use servers::Proxy;
use streambind::{
    App, AppBuilder,
    binder::{Connection, async_trait},
};
use streambind_conformance::Fixture;

use crate::cluster::{self, Cluster};

struct OnKafka {
    proxy: Proxy,
    settings: &'static str,
}

impl OnKafka {
    async fn new(settings: &'static str) -> Self {
        Self { proxy: Proxy::start_for_kafka(Cluster::new().kafka.port).await.unwrap(), settings }
    }
}

#[async_trait]
impl Fixture for OnKafka {
    fn builder(&self) -> AppBuilder {
        App::builder().config_yaml(cluster::yaml(self.proxy.port)).config_yaml(self.settings)
    }

    fn max_message_size(&self) -> usize {
        1 << 20
    }

    async fn disconnect(&self) {
        self.proxy.reset();
    }

    async fn cut_off(&self, connection: &dyn Connection) {
        self.proxy.refuse();
        connection.lost().await;
        self.proxy.reset();
    }

    fn static_partitions(&self) -> &'static str {
        "streambind.kafka: { default.consumer.auto-rebalance-enabled: false }"
    }

    fn retention(&self) -> Option<&'static str> {
        Some("")
    }

    fn reports_unrouted(&self) -> bool {
        false
    }
}

streambind_conformance::suite!(OnKafka::new("").await);
