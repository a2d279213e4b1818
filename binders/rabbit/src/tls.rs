use lapin::tcp::{RustlsConnector, RustlsConnectorConfig};
use streambind_binder_common::Tls;

/// A trust store replaces the system's authorities, as in Java.
pub(crate) fn connector(tls: &Tls) -> Result<RustlsConnector, String> {
    let config = match tls.authorities()? {
        Some(trusted) => RustlsConnectorConfig::default().with_parsable_certificates(trusted),
        None => RustlsConnectorConfig::new_with_native_certs()
            .map_err(|error| format!("the system's certificates: {error}"))?,
    };
    let connector = match tls.client()? {
        Some((certificates, key)) => config.connector_with_single_cert(certificates, key),
        None => config.connector_with_no_client_auth(),
    };
    connector.map_err(|error| error.to_string())
}
