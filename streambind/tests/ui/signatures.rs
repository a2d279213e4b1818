use streambind::prelude::*;

#[consumer]
async fn borrowed(_order: &str) {}

#[function]
async fn generic<T>(order: T) -> T {
    order
}

#[consumer]
async fn opaque(_order: impl Send) {}

#[function]
async fn no_input() -> u32 {
    1
}

#[supplier]
async fn acks(_ack: Ack) -> u32 {
    1
}

#[consumer]
async fn acks_twice(_order: String, _first: Ack, _second: Ack) {}

struct Shop;

impl Shop {
    #[consumer]
    async fn method(&self, _order: String) {}
}

#[consumer]
struct NotAFunction;

fn main() {}
