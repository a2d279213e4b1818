use streambind::prelude::*;

#[consumer]
async fn bill(order: String) -> String {
    order
}

fn main() {}
