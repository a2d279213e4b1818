use streambind::prelude::*;

struct Alert;

fn raise(bridge: StreamBridge) {
    let _ = bridge.send("alerts", Alert);
}

fn main() {}
