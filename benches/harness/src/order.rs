use serde::{Deserialize, Serialize};

/// The message: about 170 bytes of JSON, in six fields, three of them strings.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "protobuf", derive(prost::Message))]
#[cfg_attr(not(feature = "protobuf"), derive(Debug))]
pub struct Order {
    /// From 0 in each round.
    #[cfg_attr(feature = "protobuf", prost(uint64, tag = "1"))]
    pub id: u64,
    #[cfg_attr(feature = "protobuf", prost(string, tag = "2"))]
    customer: String,
    #[cfg_attr(feature = "protobuf", prost(string, tag = "3"))]
    product: String,
    #[cfg_attr(feature = "protobuf", prost(string, tag = "4"))]
    address: String,
    #[cfg_attr(feature = "protobuf", prost(uint32, tag = "5"))]
    quantity: u32,
    #[cfg_attr(feature = "protobuf", prost(uint64, tag = "6"))]
    cents: u64,
}

impl Order {
    /// The order with this id.
    pub fn new(id: u64) -> Self {
        Self {
            id,
            customer: "customer-00421337".into(),
            product: "espresso-machine-deluxe-9".into(),
            address: "1742 Harbour Road, Unit 12, Wellington".into(),
            quantity: 1 + (id % 7) as u32,
            cents: 1999 + id % 1000,
        }
    }

    /// The work of the function in the middle of a pipeline.
    #[must_use]
    pub fn priced(mut self) -> Self {
        self.cents *= u64::from(self.quantity);
        self
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_order_is_about_170_bytes() {
        let size = serde_json::to_vec(&super::Order::new(1_000_000)).unwrap().len();
        assert!((160..=180).contains(&size), "{size}");
    }
}
