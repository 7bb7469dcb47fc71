//! Turns the API's messages from protobuf into protobuf's standard JSON, and back.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

static SCHEMA: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/schema.bin"))[..])
        .expect("the build checked it")
});

/// `message` is a name such as `Entity`.
pub fn to_protobuf(message: &str, json: &[u8]) -> serde_json::Result<Vec<u8>> {
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    let decoded = DynamicMessage::deserialize(descriptor(message), &mut deserializer)?;
    deserializer.end().map(|()| decoded.encode_to_vec())
}

/// The members of its objects are sorted, so equal messages give equal text.
pub fn from_protobuf(message: &str, protobuf: &[u8]) -> serde_json::Result<serde_json::Value> {
    serde_json::to_value(
        DynamicMessage::decode(descriptor(message), protobuf).map_err(serde::ser::Error::custom)?,
    )
}

/// A `FileDescriptorSet` of what is known here.
pub fn schema() -> Vec<u8> {
    SCHEMA.encode_to_vec()
}

/// A name without a package is Datastore's.
pub(crate) fn descriptor(message: &str) -> MessageDescriptor {
    let package = if message.starts_with("google.") { "" } else { "google.datastore.v1." };
    SCHEMA.get_message_by_name(&format!("{package}{message}")).expect("callers name known messages")
}
