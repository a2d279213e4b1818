use streambind_runtime::binder::{ByteSize, Count, settings};

pub(crate) const PATH: &str = "memory.binder";

/// How many times its capacity a queue holds for messages that come back to their sender, and as
/// a queue of dead letters.
pub(crate) const HEADROOM: usize = 10;

settings! {
    /// Under `memory.binder`.
    pub(crate) struct MemorySettings {
        /// How many messages may wait in a queue before its producers wait too.
        pub(crate) queue_capacity: Count = "10000",
        /// The same limit in bytes.
        pub(crate) queue_capacity_bytes: ByteSize = "64MB",
        /// The largest message, with its headers and key. A larger one is refused.
        pub(crate) max_message_size: ByteSize = "16MB",
        /// Whether shutdown works through the queues first. Turn it off only for a shared broker
        /// that outlives the app.
        pub(crate) drain_on_shutdown: bool = "true",
    }
}
