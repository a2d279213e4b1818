//! The app that the fault test kills and cuts off. Its argument is its configuration, and it
//! prints a line at its first message.

use streambind::prelude::*;
use streambind_tests::Numbered;

#[function]
async fn relay(message: Numbered) -> Result<Numbered, HandlerError> {
    static FIRST: std::sync::Once = std::sync::Once::new();
    FIRST.call_once(|| println!(r#"{{"working":true}}"#));
    // Lets calls overlap and finish out of order.
    if message.id.is_multiple_of(3) {
        tokio::task::yield_now().await;
    }
    if message.is_poison { Err(HandlerError::reject("poison")) } else { Ok(message) }
}

#[tokio::main]
async fn main() -> Result<(), streambind::Error> {
    App::builder().config_yaml(std::env::args().nth(1).unwrap_or_default()).run().await
}
