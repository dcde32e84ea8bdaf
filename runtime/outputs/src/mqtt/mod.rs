//! The board's state on one MQTT topic.
//!
//! A connection has one last will, so only with all cameras on one topic does a dead board take back every verdict.

mod options;

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use forewarn_board::monotonic_now;
use forewarn_pipeline::Event;
use parking_lot::Mutex;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{PubAckReason, PublishProperties};
use rumqttc::v5::{self, AsyncClient, EventLoop, Incoming, MqttOptions};
use serde::Serialize;
use tokio::time::{sleep, timeout};

pub(crate) use self::options::options;
use crate::latest::{Latest, Status};
use crate::{Broker, MqttConfig, Output, spawn_async};

/// How often to look for a change.
const TICK: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// The broker forgets a message after this. So a broker that restarts from its disk has no old verdict to serve.
const EXPIRY_SECONDS: u32 = 3;
const ACK_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// Field names are public: see `docs/outputs.md`.
#[derive(Serialize)]
struct Message<'a> {
    online: bool,
    reliable: bool,
    unix_us: u64,
    cameras: &'a [Status],
}

impl Output for Arc<Mutex<Latest>> {
    fn take(&self, event: &Event) {
        self.lock().take(event);
    }
}

pub(crate) fn start(config: &MqttConfig) -> io::Result<impl Output + use<>> {
    let (options, topic) = options(config)?;
    let latest = Arc::<Mutex<Latest>>::default();
    let publisher = Publisher { broker: config.broker.clone(), options, topic, latest: latest.clone(), fault: None };
    spawn_async("mqtt", publisher.run())?;
    Ok(latest)
}

struct Publisher {
    broker: Broker,
    options: MqttOptions,
    topic: String,
    latest: Arc<Mutex<Latest>>,
    /// The last one logged, until a message gets through.
    fault: Option<String>,
}

impl Publisher {
    async fn run(mut self) {
        loop {
            let Err(error) = self.publish_until_fault().await;
            let fault = Some(error.to_string());
            if self.fault != fault {
                log::warn!("MQTT broker {}: {error}; trying again every {RETRY:?}", self.broker);
            }
            self.fault = fault;
            sleep(RETRY).await;
        }
    }

    /// Each message is made only once the one before has been acknowledged, and each connection has a new client. So
    /// nothing is ever queued, to arrive when it is no longer true. It never says goodbye, so the will is always read.
    async fn publish_until_fault(&mut self) -> Result<Infallible, Box<dyn Error + Send + Sync>> {
        let (client, mut connection) = AsyncClient::new(self.options.clone(), 1);
        connection.poll().await?;
        let mut last: Option<(Vec<_>, Instant)> = None;
        loop {
            let cameras = self.latest.lock().statuses(monotonic_now());
            let gist =
                cameras.iter().map(|it| (it.state, it.reliable, it.reasons, it.label.clone(), it.repairs)).collect();
            if last.as_ref().is_none_or(|(said, when)| *said != gist || when.elapsed() >= HEARTBEAT) {
                let is_first = last.replace((gist, Instant::now())).is_none();
                let properties =
                    PublishProperties { message_expiry_interval: Some(EXPIRY_SECONDS), ..Default::default() };
                client.try_publish_with_properties(
                    &self.topic,
                    QoS::AtLeastOnce,
                    true,
                    message(&cameras)?,
                    properties,
                )?;
                timeout(ACK_TIMEOUT, acknowledgement(&mut connection)).await.map_err(|_| "it does not answer")??;
                if is_first {
                    log::info!("publishing {} to the MQTT broker {}", self.topic, self.broker);
                    self.fault = None;
                }
            }
            sleep(TICK).await;
        }
    }
}

fn message(cameras: &[Status]) -> serde_json::Result<Vec<u8>> {
    let reliable = !cameras.is_empty() && cameras.iter().all(|camera| camera.reliable);
    let unix_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    serde_json::to_vec(&Message { online: true, reliable, unix_us, cameras })
}

async fn acknowledgement(connection: &mut EventLoop) -> Result<(), Box<dyn Error + Send + Sync>> {
    loop {
        if let v5::Event::Incoming(Incoming::PubAck(ack)) = connection.poll().await? {
            return match ack.reason {
                PubAckReason::Success | PubAckReason::NoMatchingSubscribers => Ok(()),
                reason => Err(format!("it refuses the message ({reason:?}); check its rules for the topic").into()),
            };
        }
    }
}
