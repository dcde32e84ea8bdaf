//! From the configuration to what a connection needs: names, credentials and certificates.

use std::fs;
use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rumqttc::v5::MqttOptions;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::LastWill;
use rumqttc::{TlsConfiguration, Transport};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::{MqttConfig, about};

/// The least that rumqttc allows. A broker gives a client up after one and a half times this.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const WILL: &str = r#"{"online":false,"reliable":false,"cameras":[]}"#;

/// The options, and the topic.
pub(crate) fn options(config: &MqttConfig) -> io::Result<(MqttOptions, String)> {
    let refuse = |problem| Err(io::Error::other(format!("outputs.mqtt: {problem}")));
    let topic = match &config.topic {
        Some(topic) => topic.0.clone(),
        None => format!("forewarn/{}", host_name().map_err(about("outputs.mqtt: set `topic`; no host name"))?),
    };
    let broker = &config.broker;
    let mut options = MqttOptions::new(config.client_id.as_ref().unwrap_or(&topic), &broker.host, broker.port);
    options.set_keep_alive(KEEP_ALIVE).set_outgoing_inflight_upper_limit(16);
    options.set_last_will(LastWill::new(&topic, WILL, QoS::AtLeastOnce, true, None));

    match (&config.username, &config.password_file) {
        (None, Some(_)) => return refuse("`password_file` needs a `username`"),
        (None, None) => {}
        (Some(username), file) => {
            let text = file.as_deref().map(read).transpose()?.unwrap_or_default();
            options.set_credentials(username, text.trim_end_matches(['\r', '\n']));
        }
    }
    let is_local = broker.host == "localhost" || broker.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if broker.tls {
        let identity = match (&config.cert_file, &config.key_file) {
            (Some(certificate), Some(key)) => Some((certificate.as_path(), key.as_path())),
            (None, None) => None,
            _ => return refuse("`cert_file` and `key_file` go together; set both"),
        };
        let tls = tls(config.ca_file.as_deref(), identity)?;
        options.set_transport(Transport::Tls(TlsConfiguration::Rustls(Arc::new(tls))));
    } else if config.ca_file.is_some() || config.cert_file.is_some() || config.key_file.is_some() {
        return refuse("certificates are set, but the broker is not on TLS; write mqtts://");
    } else if config.password_file.is_some() && !is_local {
        log::warn!("the MQTT password will cross the network unencrypted; mqtts:// protects it");
    }
    Ok((options, topic))
}

fn host_name() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/hostname")?.trim().replace(['+', '#', '/'], "_"))
}

fn tls(ca_file: Option<&Path>, identity: Option<(&Path, &Path)>) -> io::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca_file {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err(io::Error::other("outputs.mqtt: no usable certificate authority; name the broker's in `ca_file`"));
    }
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots);
    let Some((certificate, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let secret = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes())
        .map_err(about(format_args!("{}: expected an unencrypted key in PEM", key.display())))?;
    builder.with_client_auth_cert(certificates(certificate)?, secret).map_err(about(format_args!(
        "{} is not usable with {}",
        key.display(),
        certificate.display()
    )))
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let found: Option<Vec<_>> = CertificateDer::pem_slice_iter(read(path)?.as_bytes()).map(Result::ok).collect();
    found.filter(|found| !found.is_empty()).ok_or("expected certificates in PEM").map_err(about(path.display()))
}

fn read(path: &Path) -> io::Result<String> {
    forewarn_pipeline::read_text(path).map_err(io::Error::other)
}
