//! The `[outputs]` table of the configuration file. Its keys are public: see `docs/outputs.md`.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use serde::Deserialize;
use serde::de::{self, Deserializer};

/// An output is on when it has a table.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub socket: Option<SocketConfig>,
    pub tcp: Option<TcpConfig>,
    pub http: Option<HttpConfig>,
    pub mqtt: Option<MqttConfig>,
    pub recorder: Option<RecorderConfig>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SocketConfig {
    pub path: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TcpConfig {
    pub listen: Listen,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpConfig {
    pub listen: Listen,
    /// The names by which the server may be asked, besides `localhost` and any IP address.
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MqttConfig {
    pub broker: Broker,
    pub topic: Option<Topic>,
    pub client_id: Option<String>,
    pub username: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecorderConfig {
    pub folder: PathBuf,
    #[serde(default = "default_quota")]
    pub quota_mib: NonZeroU32,
    #[serde(rename = "before_s", default = "default_margin", deserialize_with = "margin")]
    pub before: Duration,
    #[serde(rename = "after_s", default = "default_margin", deserialize_with = "margin")]
    pub after: Duration,
}

impl Config {
    /// Makes its paths relative to the configuration file's folder.
    pub fn relative_to(&mut self, folder: &Path) {
        let socket = self.socket.iter_mut().map(|socket| &mut socket.path);
        let recorder = self.recorder.iter_mut().map(|recorder| &mut recorder.folder);
        let mqtt = self.mqtt.iter_mut().flat_map(|mqtt| {
            [&mut mqtt.password_file, &mut mqtt.ca_file, &mut mqtt.cert_file, &mut mqtt.key_file].into_iter().flatten()
        });
        socket.chain(recorder).chain(mqtt).for_each(|path| *path = folder.join(&path));
    }

    /// Reads the files that it names. It opens no socket and writes nothing.
    pub fn check(&self) -> io::Result<()> {
        self.mqtt.as_ref().map(crate::mqtt::options).transpose().map(drop)
    }
}

impl MqttConfig {
    pub fn new(broker: Broker) -> Self {
        let [password_file, ca_file, cert_file, key_file] = Default::default();
        Self { broker, topic: None, client_id: None, username: None, password_file, ca_file, cert_file, key_file }
    }
}

impl RecorderConfig {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, quota_mib: default_quota(), before: default_margin(), after: default_margin() }
    }
}

fn default_quota() -> NonZeroU32 {
    NonZeroU32::new(256).expect("not zero")
}

fn default_margin() -> Duration {
    Duration::from_secs(3)
}

fn margin<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let seconds = Some(f64::deserialize(deserializer)?).filter(|seconds| (0.0..=60.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| de::Error::custom("expected from 0 to 60 seconds"))
}

/// Where to listen: a port on loopback, or an IP address and a port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listen(pub SocketAddr);

impl Listen {
    const FORM: &str = "a port, which is on loopback, or an IP address and a port, such as 192.168.1.5:7470";
}

impl Default for Listen {
    fn default() -> Self {
        Self((Ipv4Addr::LOCALHOST, 7470).into())
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let port = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>();
        let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
        address.map(Self).map_err(|_| format!("expected {}", Self::FORM))
    }
}

impl<'de> Deserialize<'de> for Listen {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct PortOrText;
        impl de::Visitor<'_> for PortOrText {
            type Value = Listen;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(Listen::FORM)
            }

            fn visit_i64<E: de::Error>(self, port: i64) -> Result<Listen, E> {
                self.visit_str(&port.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Listen, E> {
                text.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_any(PortOrText)
    }
}

/// `mqtt://HOST[:PORT]`, or `mqtts://` for TLS.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Broker {
    pub tls: bool,
    pub host: String,
    pub port: u16,
}

impl FromStr for Broker {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected mqtt://HOST[:PORT], or mqtts://HOST[:PORT] for TLS, with no user name or path";
        let text = text.trim().to_ascii_lowercase();
        let (tls, default_port, rest) = match text.trim_end_matches('/').split_once("://") {
            Some(("mqtt", rest)) => (false, 1883, rest),
            Some(("mqtts", rest)) => (true, 8883, rest),
            _ => return Err(FORM),
        };
        let (host, port) = host_and_port(rest).ok_or(FORM)?;
        Ok(Self { tls, host: host.into(), port: port.unwrap_or(default_port) })
    }
}

impl TryFrom<String> for Broker {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.host, self.port)
    }
}

/// Splits `HOST[:PORT]`, and takes the brackets off an IPv6 address.
pub(crate) fn host_and_port(text: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (text, None),
    };
    let is_name = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let bare = || host.strip_prefix('[')?.strip_suffix(']').filter(|bare| bare.parse::<std::net::Ipv6Addr>().is_ok());
    Some((if is_name { host } else { bare()? }, port))
}

/// A topic that can be published to.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Topic(pub(crate) String);

impl TryFrom<String> for Topic {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain = !text.starts_with('$') && !text.contains(|c: char| c.is_control() || "+#".contains(c));
        let fits = (1..=1024).contains(&text.len());
        (is_plain && fits).then_some(Self(text)).ok_or("a topic has 1 to 1024 bytes, no + or #, and no leading $")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        toml::from_str(text).map_err(|error| error.message().to_owned())
    }

    #[test]
    fn listeners_are_on_loopback_unless_given_an_address() {
        let listens = |text: &str| parse(&format!("[http]\n{text}")).unwrap().http.unwrap().listen.0.to_string();
        assert_eq!(listens(""), "127.0.0.1:7470");
        for port in ["80", "'80'", "'LocalHost:80'"] {
            assert_eq!(listens(&format!("listen = {port}")), "127.0.0.1:80");
        }
        assert_eq!(listens("listen = '[::]:80'"), "[::]:80");
    }

    #[test]
    fn brokers_have_the_usual_ports() {
        let parts =
            |text: &str| text.parse::<Broker>().map(|Broker { tls, host, port }| format!("{tls} {host} {port}"));
        assert_eq!(parts("mqtt://10.0.0.2").unwrap(), "false 10.0.0.2 1883");
        assert_eq!(parts("MQTTS://Fleet.example/").unwrap(), "true fleet.example 8883");
        assert_eq!(parts("mqtts://[::1]:9").unwrap(), "true ::1 9");
        for bad in ["fleet.example", "http://a", "mqtt://", "mqtt://me:secret@a", "mqtt://a/topic", "mqtt://a:70000"] {
            assert!(parts(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn mistakes_are_refused_with_their_cause() {
        for (text, cause) in [
            ("[htp]", "unknown field `htp`"),
            ("[http]\nport = 80", "unknown field `port`"),
            ("[tcp]\nlisten = 70000", "a port"),
            ("[tcp]\nlisten = 'board:80'", "an IP address"),
            ("[mqtt]\nbroker = 'mqtt://a'\ntopic = 'fleet/#'", "no + or #"),
            ("[recorder]\nfolder = 'a'\nquota_mib = 0", "nonzero"),
            ("[recorder]\nfolder = 'a'\nbefore_s = nan", "0 to 60"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn paths_are_relative_to_the_file() {
        let text = "socket.path = 's'\nrecorder.folder = '/r'\nmqtt = { broker = 'mqtts://a', ca_file = 'ca' }";
        let mut config = parse(text).unwrap();
        config.relative_to("/etc".as_ref());
        let paths =
            [config.socket.unwrap().path, config.recorder.unwrap().folder, config.mqtt.unwrap().ca_file.unwrap()];
        assert_eq!(paths, ["/etc/s", "/r", "/etc/ca"].map(PathBuf::from));
    }
}
