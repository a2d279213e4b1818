use streambind::prelude::*;

#[consumer]
async fn bill(_rate: State<u32>, _order: String) {}

fn main() {}
