use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Where a running RabbitMQ is. The user is `guest`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rabbit {
    /// For AMQP.
    pub port: u16,
    /// For AMQP over TLS, where it asks for a client's certificate.
    pub tls_port: u16,
    pub(crate) management_port: u16,
    /// Holds `ca.pem`, `trust.p12`, `client.pem`, `client.key` and `client.p12`.
    pub folder: PathBuf,
}

impl Rabbit {
    /// The variable in which `cargo xtask test` passes this, as JSON.
    pub const VARIABLE: &str = "TEST_RABBIT";

    /// The broker that `cargo xtask test` has started.
    pub fn shared() -> Result<Self> {
        let json = std::env::var(Self::VARIABLE)
            .context("this test needs RabbitMQ; run it with `cargo xtask test`")?;
        Ok(serde_json::from_str(&json)?)
    }

    /// Calls the management API.
    pub fn api(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://127.0.0.1:{}/api/{path}", self.management_port))
            .header("authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=")
            .header("content-type", "application/json");
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .build()
            .new_agent();
        let mut response = match body {
            Value::Null => agent.run(request.body(())?)?,
            _ => agent.run(request.body(body.to_string())?)?,
        };
        let text = response.body_mut().read_to_string()?;
        ensure!(response.status().is_success(), "{method} {path}: {} {text}", response.status());
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    /// Lets `user` configure and read anything in a virtual host, and write what matches `write`.
    pub fn permit(&self, virtual_host: &str, user: &str, write: &str) -> Result<()> {
        let permissions = json!({ "configure": ".*", "write": write, "read": ".*" });
        self.api("PUT", &format!("permissions/{virtual_host}/{user}"), &permissions).map(drop)
    }
}
