//! Certificates and keys, from the files that a Java service has.

use base64::prelude::{BASE64_STANDARD, Engine};
use lapin::tcp::{RustlsConnector, RustlsConnectorConfig};
use p12_keystore::{KeyStore, KeyStoreEntry};
use rustls_pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::settings::{Store, Tls};

#[derive(Default)]
struct Contents {
    certificates: Vec<CertificateDer<'static>>,
    key: Option<PrivateKeyDer<'static>>,
}

/// A trust store replaces the system's authorities, as in Java.
pub(crate) fn connector(tls: &Tls) -> Result<RustlsConnector, String> {
    let config = match &tls.trust {
        Some(store) => {
            RustlsConnectorConfig::default().with_parsable_certificates(read([store])?.certificates)
        }
        None => RustlsConnectorConfig::new_with_native_certs()
            .map_err(|error| format!("the system's certificates: {error}"))?,
    };
    let connector = match read(&tls.identity)? {
        Contents { key: Some(key), certificates } => {
            config.connector_with_single_cert(certificates, key)
        }
        _ if tls.identity.is_empty() => config.connector_with_no_client_auth(),
        _ => return Err("the key store has no private key, or one that is encrypted PEM".into()),
    };
    connector.map_err(|error| error.to_string())
}

fn read<'a>(stores: impl IntoIterator<Item = &'a Store>) -> Result<Contents, String> {
    const PEM: &str = "-----BEGIN ";
    let mut contents = Contents::default();
    for Store { location, password } in stores {
        if location.contains(PEM) {
            contents.add_pem(location.as_bytes());
            continue;
        }
        let (name, bytes) = load(location)?;
        if bytes.starts_with(&[0xfe, 0xed, 0xfe, 0xed]) {
            return Err(format!(
                "{name} is a JKS file; convert it with `keytool -importkeystore -deststoretype pkcs12`"
            ));
        } else if String::from_utf8_lossy(&bytes).contains(PEM) {
            contents.add_pem(&bytes);
        } else {
            let store = KeyStore::from_pkcs12(&bytes, password);
            contents.add_pkcs12(&store.map_err(|error| {
                format!("{name} is not PEM, nor PKCS12 with this password: {error}")
            })?);
        }
    }
    Ok(contents)
}

/// What to call a store in an error, and its bytes. A key that was pasted in place of a path has no
/// dot, and must not be quoted.
fn load(location: &str) -> Result<(String, Vec<u8>), String> {
    if let Some(text) = location.strip_prefix("base64:") {
        let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
        return Ok((
            "a `base64:` value".into(),
            bytes.map_err(|_| "a `base64:` value is not Base64")?,
        ));
    }
    let path = ["file://", "file:", "classpath:/", "classpath:"]
        .iter()
        .find_map(|scheme| location.strip_prefix(scheme))
        .unwrap_or(location);
    let name =
        if path.contains('.') { format!("`{path}`") } else { "the file of a store or key".into() };
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    Ok((name, bytes))
}

impl Contents {
    fn add_pem(&mut self, text: &[u8]) {
        self.certificates.extend(CertificateDer::pem_slice_iter(text).flatten());
        self.key = self.key.take().or_else(|| PrivateKeyDer::from_pem_slice(text).ok());
    }

    fn add_pkcs12(&mut self, store: &KeyStore) {
        let der = |certificate: &p12_keystore::Certificate| {
            CertificateDer::from(certificate.as_der().to_vec())
        };
        if let Some((_, owner)) = store.private_key_chain() {
            self.certificates.extend(owner.chain().iter().map(der));
            self.key = Some(PrivateKeyDer::Pkcs8(owner.key().to_vec().into()));
        }
        for (_, entry) in store.entries() {
            if let KeyStoreEntry::Certificate(certificate) = entry {
                self.certificates.push(der(certificate));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inline_key_is_decoded_or_refused_but_never_quoted() {
        assert_eq!(load("base64:c2Vj\n cmV0").unwrap().1, b"secret");
        for location in ["base64:c2VjcmV0", "base64:c2VjcmV0!", "c2VjcmV0"] {
            let store = Store { location: location.into(), password: String::new() };
            let error = read([&store]).err().unwrap();
            assert!(!error.contains("c2Vj"), "{error}");
        }
        assert!(load("no/such.pem").unwrap_err().contains("`no/such.pem`"));
    }
}
