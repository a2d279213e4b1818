use std::time::Duration;

use streambind_exchanges::settings as shared;
use streambind_runtime::binder::{ByteSize, Count, Schema, Section, settings};

pub(crate) const ROOT: &str = "memory";
pub(crate) const PATH: &str = "memory.binder";

/// How many times its capacity a queue holds for messages that come back to their sender, and as
/// a queue of dead letters. So many may also be delayed.
pub(crate) const HEADROOM: usize = 10;

settings! {
    /// Under `memory.binder`.
    pub(crate) struct MemorySettings {
        /// The directory in which queues outlive the process. It is created if need be.
        pub(crate) data_dir: Option<String>,
        /// Producers wait while that directory's disk has less than this free.
        pub(crate) disk_reserve: ByteSize = "64MB",
        /// How many messages may wait in a queue in memory before its producers wait too.
        pub(crate) queue_capacity: Count = "10000",
        /// The same limit in bytes.
        pub(crate) queue_capacity_bytes: ByteSize = "64MB",
        /// The largest message, with its headers and key. A larger one is refused.
        pub(crate) max_message_size: ByteSize = "16MB",
        /// Whether shutdown works through queues that end with the process. Turn it off only for a
        /// shared broker that outlives the app.
        pub(crate) drain_on_shutdown: bool = "true",
    }
}

settings! {
    /// Under a binding's `consumer`.
    struct ConsumerKeys {
        /// How long after its sending a handled message is kept, for the group to rewind to.
        retention: Option<Duration>,
    }
}

pub(crate) fn declare(schema: &mut Schema) {
    schema.settings::<MemorySettings>(PATH);
    schema.settings::<ConsumerKeys>("memory.bindings.*.consumer");
    schema.settings::<ConsumerKeys>("memory.default.consumer");
    schema.repeat(|schema| shared::declare(schema, ROOT));
    let same =
        "The keys of `rabbit` there, of which those for exchanges, queues and routing apply.";
    schema.keys(
        ROOT,
        &[("bindings.*.consumer", same), ("bindings.*.producer", same), ("topology", same)],
    );
}

pub(crate) fn retention(settings: &Section<'_>, binding: &str) -> Option<Duration> {
    settings.at(ROOT).binding(binding).at("consumer").read::<ConsumerKeys>().retention
}
