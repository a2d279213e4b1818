use streambind::prelude::*;

struct Shop;

#[consumer]
async fn bill(_order: String, _shop: State<Shop>) {}

fn main() {}
