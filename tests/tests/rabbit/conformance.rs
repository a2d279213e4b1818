use servers::Proxy;
use streambind::{App, AppBuilder, binder::async_trait};
use streambind_conformance::Fixture;

use crate::host::Host;

struct OnRabbit {
    host: Host,
    proxy: Proxy,
    has_quorum_queues: bool,
}

impl OnRabbit {
    async fn new(has_quorum_queues: bool) -> Self {
        let host = Host::new().await;
        Self { proxy: Proxy::start(host.rabbit.port).await.unwrap(), host, has_quorum_queues }
    }
}

#[async_trait]
impl Fixture for OnRabbit {
    fn builder(&self) -> AppBuilder {
        let quorum = format!(
            "{{ quorum.enabled: {0}, dlq-quorum: {{ enabled: {0}, delivery-limit: -1 }} }}",
            self.has_quorum_queues
        );
        let queues =
            format!("streambind.rabbit.default: {{ consumer: {quorum}, producer: {quorum} }}");
        App::builder().config_yaml(self.host.yaml(self.proxy.port)).config_yaml(queues)
    }

    fn max_message_size(&self) -> usize {
        16 << 20
    }

    fn returns_in_order(&self) -> bool {
        !self.has_quorum_queues
    }

    async fn disconnect(&self) {
        self.proxy.reset();
    }
}

mod classic {
    streambind_conformance::suite!(super::OnRabbit::new(false).await);
}

mod quorum {
    streambind_conformance::suite!(super::OnRabbit::new(true).await);
}
