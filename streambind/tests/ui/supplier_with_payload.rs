use streambind::prelude::*;

#[supplier]
async fn orders(text: String) -> String {
    text
}

fn main() {}
