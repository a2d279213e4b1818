//! The conformance suite, on the in-process broker.

use streambind::{App, AppBuilder, binder::async_trait, memory::Broker};
use streambind_conformance::Fixture;
use tempfile::TempDir;

struct Memory(Broker, #[expect(dead_code, reason = "it is deleted on drop")] Option<TempDir>);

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

    fn retention(&self) -> Option<&'static str> {
        Some("streambind.memory.default.consumer.retention: 1h")
    }

    async fn disconnect(&self) {
        self.0.disconnect_all();
    }
}

async fn stored() -> Memory {
    let directory = TempDir::new().unwrap();
    Memory(Broker::open(directory.path()).await.unwrap(), Some(directory))
}

mod in_memory {
    streambind_conformance::suite!(super::Memory(super::Broker::new(), None));
}

mod durable {
    streambind_conformance::suite!(super::stored().await);
}
