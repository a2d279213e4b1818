use streambind::prelude::*;

#[consumer]
async fn bill(order: String) {
    let shared = std::rc::Rc::new(order);
    std::future::ready(()).await;
    drop(shared);
}

fn main() {}
