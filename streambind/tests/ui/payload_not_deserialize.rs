use streambind::prelude::*;

struct Order;

#[consumer]
async fn bill(_order: Order) {}

fn main() {}
