//! The live page, the metrics and the health check. Nothing is encoded until it is asked for.

mod metrics;
mod page;
mod server;

use std::io;
use std::sync::Arc;

use forewarn_board::monotonic_now;
use forewarn_pipeline::{Event, State};
use parking_lot::Mutex;
use serde::Serialize;

use self::metrics::Metrics;
use self::page::Trends;
use self::server::{Response, Server};
use crate::latest::{Latest, Status};
use crate::{HttpConfig, Output, listen, spawn_async};

const JSON: &str = "application/json";

/// An answer is made from copies, so that the pipeline never waits for one.
struct Site {
    latest: Mutex<Latest>,
    trends: Mutex<Trends>,
    metrics: Metrics,
}

pub(crate) fn start(config: &HttpConfig) -> io::Result<impl Output + use<>> {
    let listener = listen(config.listen)?;
    listener.set_nonblocking(true)?;
    log::info!("the live page is at http://{}/", listener.local_addr()?);
    let site = Arc::new(Site { latest: Mutex::default(), trends: Mutex::default(), metrics: Metrics::new() });
    let served = site.clone();
    let server = Server { hosts: config.hosts.clone(), route: move |path: &str| served.answer(path) };
    spawn_async("http", async {
        match tokio::net::TcpListener::from_std(listener) {
            Ok(listener) => server.run(listener).await,
            Err(error) => log::error!("cannot serve the live page: {error}"),
        }
    })?;
    Ok(site)
}

impl Site {
    fn answer(&self, path: &str) -> Response {
        let (latest, now) = (self.latest.lock().clone(), monotonic_now());
        match path {
            "/" => Response::ok("text/html", include_str!("page/index.html")),
            "/page.css" => Response::ok("text/css", include_str!("page/page.css")),
            "/page.js" => Response::ok("text/javascript", include_str!("page/page.js")),
            "/state" => {
                let trends = self.trends.lock().clone();
                Response::ok(JSON, json(&page::views(&latest, &trends, now)))
            }
            "/metrics" => Response::ok(prometheus::TEXT_FORMAT, self.metrics.text(&latest.statuses(now))),
            "/health" => {
                let cameras = latest.statuses(now);
                let healthy = !cameras.is_empty() && cameras.iter().all(|camera| camera.state == Some(State::Ok));
                let answer = Response::ok(JSON, json(&Checkup { healthy, cameras }) + "\n");
                if healthy { answer } else { Response { status: "503 Service Unavailable", ..answer } }
            }
            _ => Response::refusal("404 Not Found", "There are /, /metrics and /health.\n"),
        }
    }
}

impl Output for Arc<Site> {
    fn take(&self, event: &Event) {
        self.metrics.take(event);
        if let Event::Verdict(verdict) = event {
            self.trends.lock().take(verdict);
        }
        self.latest.lock().take(event);
    }
}

#[derive(Serialize)]
struct Checkup {
    healthy: bool,
    cameras: Vec<Status>,
}

fn json(answer: &impl Serialize) -> String {
    serde_json::to_string(answer).expect("answers have no map whose keys are not text")
}
