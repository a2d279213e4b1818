use std::net::Ipv4Addr;

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

/// Stands between clients and a server on loopback, and can break or stall their connections.
pub struct Proxy {
    /// Where clients connect.
    pub port: u16,
    order: watch::Sender<Order>,
    listener: JoinHandle<()>,
}

#[derive(Clone, Copy)]
enum Order {
    Reset,
    Stall,
}

impl Proxy {
    /// Forwards to `server`.
    pub async fn start(server: u16) -> std::io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, order) = (socket.local_addr()?.port(), watch::Sender::new(Order::Reset));
        let mut orders = order.subscribe();
        let listener = tokio::spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                orders.mark_unchanged();
                tokio::spawn(forward(client, server, orders.clone()));
            }
        });
        Ok(Self { port, order, listener })
    }

    /// Breaks every connection that there is now.
    pub fn reset(&self) {
        self.order.send_replace(Order::Reset);
    }

    /// Keeps every connection that there is now open, and passes nothing more on it.
    pub fn stall(&self) {
        self.order.send_replace(Order::Stall);
    }
}

/// Also breaks its connections, and refuses new ones.
impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn forward(
    mut client: TcpStream,
    server: u16,
    mut orders: watch::Receiver<Order>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, server)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        _ = copy_bidirectional(&mut client, &mut server) => return Ok(()),
        _ = orders.changed() => {}
    }
    let _ = orders.wait_for(|order| matches!(order, Order::Reset)).await;
    client.set_zero_linger()?;
    server.set_zero_linger()
}
