//! The conformance suite, on the in-process broker.

use streambind::{App, AppBuilder, binder::async_trait, memory::Broker};
use streambind_conformance::Fixture;

struct Memory(Broker);

#[async_trait]
impl Fixture for Memory {
    fn builder(&self) -> AppBuilder {
        App::builder()
            .binder("memory", self.0.binder())
            .default_binder("memory")
            .config_yaml("streambind.memory.binder.drain-on-shutdown: false")
    }

    fn max_message_size(&self) -> usize {
        16 << 20
    }

    async fn disconnect(&self) {
        self.0.disconnect_all();
    }
}

streambind_conformance::suite!(Memory(Broker::new()));
