use streambind::prelude::*;

#[consumer]
async fn drains(mut numbers: Inputs<u32>) {
    while numbers.next().await.is_some() {}
}

#[function(outputs = 3)]
fn too_few(number: u32) -> (u32, u32) {
    (number, number)
}

#[consumer(outputs = 2)]
fn none(_: u32) {}

fn main() {}
