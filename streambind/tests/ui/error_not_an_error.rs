use streambind::prelude::*;

struct Oops;

#[consumer]
async fn bill(_order: String) -> Result<(), Oops> {
    Err(Oops)
}

fn main() {}
