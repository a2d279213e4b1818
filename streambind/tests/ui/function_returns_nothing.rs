use streambind::prelude::*;

#[function]
async fn bill(_order: String) -> Result<(), HandlerError> {
    Ok(())
}

fn main() {}
