use streambind::prelude::*;

#[consumer]
fn bill(_order: String, ack: Ack) {
    ack.ack();
    ack.reject();
}

fn main() {}
