use streambind::prelude::*;

#[derive(Clone)]
struct Shop;

#[consumer]
async fn bill(_order: String, _shop: Shop) {}

fn main() {}
