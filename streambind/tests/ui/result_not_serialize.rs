use streambind::prelude::*;

struct Invoice;

#[function]
async fn bill(_order: String) -> Result<Invoice, HandlerError> {
    Ok(Invoice)
}

fn main() {}
