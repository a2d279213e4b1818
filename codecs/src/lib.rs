//! The codecs behind the `msgpack` and `protobuf` features of the `streambind` crate. They use
//! only the interface that any crate's codec has.

#[cfg(feature = "msgpack")]
mod msgpack;
#[cfg(feature = "protobuf")]
mod protobuf;

#[cfg(feature = "protobuf")]
pub use protobuf::Proto;
