use streambind::prelude::*;

#[consumer(destination = "orders")]
async fn unknown(_order: String) {}

#[consumer(name = "a|b")]
async fn illegal(_order: String) {}

#[consumer(name = bill)]
async fn unquoted(_order: String) {}

#[consumer(blocking)]
async fn both(_order: String) {}

fn main() {}
