use streambind::prelude::*;

struct Invoice;

#[supplier]
fn invoices() -> Message<Invoice> {
    Message::new(Invoice)
}

fn main() {}
