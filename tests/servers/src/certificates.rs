use std::{path::Path, process::Command};

use anyhow::Result;

use crate::shell::output;

/// Makes an authority (`ca.pem`, `trust.p12`), a server (`server.pem`, `server.key`, `server.p12`)
/// and a client (`client.pem`, `client.key`, `client.p12`). Each PKCS12 password is `secret`.
pub(crate) fn make(folder: &Path) -> Result<()> {
    const KEY: &str =
        "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
    const LEAF: &str = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
    for line in [
        format!("{KEY} -subj /CN=authority -keyout ca.key -out ca.pem"),
        format!("{KEY} -subj /CN=server -keyout server.key -out server.pem {LEAF}"),
        format!("{KEY} -subj /CN=client -keyout client.key -out client.pem {LEAF}"),
        "openssl pkcs12 -export -in client.pem -inkey client.key -out client.p12 -passout pass:secret".into(),
        "openssl pkcs12 -export -in server.pem -inkey server.key -out server.p12 -passout pass:secret".into(),
        "keytool -importcert -noprompt -file ca.pem -keystore trust.p12 -storepass secret".into(),
    ] {
        let words: Vec<_> = line.split(' ').collect();
        output(Command::new(words[0]).args(&words[1..]).current_dir(folder))?;
    }
    Ok(())
}
