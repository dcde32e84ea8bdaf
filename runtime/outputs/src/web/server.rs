//! As much HTTP as a read-only site needs: one GET for each connection.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::config::host_and_port;

const MAX_CONNECTIONS: usize = 32;
/// Browsers send the cookies of every server on `localhost`.
const MAX_REQUEST_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 100;
/// For the request and its answer together.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// No other site may embed an answer, and the page runs nothing but its own script.
const COMMON_HEADERS: &str = "Connection: close\r\nAllow: GET, HEAD\r\nCache-Control: no-store\r\n\
    X-Content-Type-Options: nosniff\r\nCross-Origin-Resource-Policy: same-origin\r\nX-Frame-Options: DENY\r\n\
    Content-Security-Policy: default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'\r\n";

pub(super) struct Response {
    pub status: &'static str,
    pub media_type: &'static str,
    pub body: Cow<'static, str>,
}

impl Response {
    pub fn ok(media_type: &'static str, body: impl Into<Cow<'static, str>>) -> Self {
        Self { status: "200 OK", media_type, body: body.into() }
    }

    pub fn refusal(status: &'static str, advice: impl Into<Cow<'static, str>>) -> Self {
        Self { status, media_type: "text/plain", body: advice.into() }
    }
}

pub(super) struct Server<F> {
    pub hosts: Vec<String>,
    /// From a path to its answer.
    pub route: F,
}

impl<F: Fn(&str) -> Response + Send + Sync + 'static> Server<F> {
    pub async fn run(self, listener: TcpListener) {
        let server = Arc::new(self);
        let mut connections = VecDeque::<JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(crate::ACCEPT_RETRY).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            // The oldest gives way, so that idle connections cannot keep a health check out.
            if connections.len() == MAX_CONNECTIONS {
                connections.pop_front().inspect(|oldest| oldest.abort());
            }
            connections.push_back(tokio::spawn(timeout(TIME_LIMIT, server.clone().converse(stream))));
            tokio::task::yield_now().await;
        }
    }

    async fn converse(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        let mut request = Vec::with_capacity(1024);
        let Response { status, media_type, body } = loop {
            let room = MAX_REQUEST_BYTES - request.len();
            if (&mut stream).take(room as u64).read_buf(&mut request).await? == 0 {
                return Ok(());
            }
            if let Some(response) = self.answer(&request) {
                break response;
            }
        };
        let (length, body) = (body.len(), if request.starts_with(b"HEAD ") { "" } else { &body });
        let headers = format!("Content-Type: {media_type}; charset=utf-8\r\nContent-Length: {length}\r\n");
        stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}{COMMON_HEADERS}\r\n{body}").as_bytes()).await?;
        // Closing with unread bytes would reset the connection, and could lose the answer.
        stream.shutdown().await?;
        tokio::io::copy(&mut stream.take(MAX_REQUEST_BYTES as u64), &mut tokio::io::sink()).await.map(drop)
    }

    /// `None` until the request is whole.
    fn answer(&self, bytes: &[u8]) -> Option<Response> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        Some(match request.parse(bytes) {
            Ok(httparse::Status::Partial) if bytes.len() < MAX_REQUEST_BYTES => return None,
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                Response::refusal("431 Request Header Fields Too Large", "The request is too large.\n")
            }
            Err(error) => Response::refusal("400 Bad Request", format!("Not plain HTTP/1: {error}.\n")),
            Ok(_) if !self.is_meant_for_us(request.headers) => {
                let advice = "Ask for localhost or an IP address, or add the name to `hosts` under [outputs.http].\n";
                Response::refusal("403 Forbidden", advice)
            }
            Ok(_) if !matches!(request.method, Some("GET" | "HEAD")) => {
                Response::refusal("405 Method Not Allowed", "Nothing here can be changed.\n")
            }
            Ok(_) => (self.route)(request.path?.split('?').next()?),
        })
    }

    /// A site that points its own name at this address (DNS rebinding) still has to send that name as the host.
    fn is_meant_for_us(&self, headers: &[httparse::Header<'_>]) -> bool {
        let values = |name: &'static str| {
            let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
            named.map(|header| str::from_utf8(header.value).unwrap_or_default())
        };
        let is_ours = |(host, _): (&str, _)| {
            let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
            host.parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(host))
        };
        let host = values("host").next();
        values("host").all(|host| host_and_port(host).is_some_and(is_ours))
            && values("origin").all(|origin| origin.split_once("://").is_some_and(|(_, origin)| Some(origin) == host))
    }
}
