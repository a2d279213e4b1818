//! Opening one AMQP connection.

use std::{
    net::{Shutdown, TcpStream},
    ops::Deref,
    sync::{Arc, OnceLock},
};

use lapin::{
    AsyncTcpStream, Connection, ConnectionProperties,
    uri::{AMQPAuthority, AMQPQueryString, AMQPUri, AMQPUserInfo},
};
use socket2::SockRef;
use streambind_runtime::binder::{BinderError, ErrorKind};

use crate::{
    binder::Plan,
    errors::{ACCESS_REFUSED, NOT_ALLOWED, code, text},
    server::Address,
};

/// An AMQP connection that can be cut at once.
///
/// The library stops watching heartbeats once it is asked to close, so on a silent link it would
/// wait for ever, and so would each consumer and confirm.
pub(crate) struct Line {
    connection: Connection,
    socket: Socket,
}

#[derive(Default)]
struct Socket(Arc<OnceLock<TcpStream>>);

impl Line {
    pub(crate) fn cut(&self) {
        self.socket.cut();
    }
}

impl Socket {
    fn cut(&self) {
        self.0.get().inspect(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.cut();
    }
}

impl Deref for Line {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

/// The library's own recovery stays off: reconnection is the runtime's.
pub(crate) async fn dial(plan: &Plan, address: &Address) -> Result<Line, BinderError> {
    let (server, Address { host, port }) = (&plan.server, address);
    let userinfo =
        AMQPUserInfo { username: server.username.clone(), password: server.password.clone() };
    let uri = AMQPUri {
        authority: AMQPAuthority { userinfo, host: host.clone(), port: *port },
        vhost: server.virtual_host.clone(),
        query: AMQPQueryString {
            heartbeat: Some(server.heartbeat),
            channel_max: Some(server.channel_max),
            ..Default::default()
        },
        ..Default::default()
    };
    let name = format!("{}#{}", server.binder.connection_name_prefix, plan.next_number());
    let properties = ConnectionProperties::default().with_connection_name(name.into());
    let socket = Socket::default();
    let (tls, handle) = (plan.tls.clone(), socket.0.clone());
    let open = async move |uri: AMQPUri, runtime: async_rs::TokioRuntime| {
        let AMQPAuthority { host, port, .. } = uri.authority;
        let addresses = runtime.to_socket_addrs((host.clone(), port));
        let stream = AsyncTcpStream::connect(&runtime, addresses).await?;
        if let AsyncTcpStream::Plain(plain) = &stream {
            let _ = handle.set(SockRef::from(plain.get_ref()).try_clone()?.into());
        }
        Ok(match &tls {
            Some(connector) => stream.into_rustls(connector, &host).await?,
            None => stream,
        })
    };
    let connecting = async {
        Connection::connector(uri, lapin::runtime::default_runtime()?, open, properties).await
    };
    let (kind, why) = match tokio::time::timeout(server.timeout, connecting).await {
        Ok(Ok(connection)) => return Ok(Line { connection, socket }),
        Err(_) => (ErrorKind::Transient, format!("no answer in {:?}", server.timeout)),
        Ok(Err(error)) => match (code(&error), text(&error)) {
            (Some(ACCESS_REFUSED), _) => (
                ErrorKind::Fatal,
                format!(
                    "it refused the user `{}`; check `spring.rabbitmq.username` and `password`",
                    server.username
                ),
            ),
            (Some(NOT_ALLOWED), text) if !text.contains("limit") => (
                ErrorKind::Fatal,
                format!(
                    "{text}; check `spring.rabbitmq.virtual-host`, and that the user has permissions on it"
                ),
            ),
            (None, text) if text.contains("certificate") || text.contains("Certificate") => {
                (ErrorKind::Fatal, format!("{text}; check the stores under `spring.rabbitmq.ssl`"))
            }
            (_, text) => (ErrorKind::Transient, text),
        },
    };
    Err(BinderError::new(kind, format!("RabbitMQ at {host}:{port}: {why}")))
}
