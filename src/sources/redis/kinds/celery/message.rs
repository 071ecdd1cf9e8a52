//! What jobweir reads in a task's message.

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use crate::sources::redis::toolkit::{Facts, parse_json};

#[derive(Deserialize)]
struct Message {
    headers: Headers,
}

#[derive(Deserialize)]
struct Headers {
    eta: Option<String>,
}

impl Message {
    fn due(&self) -> Option<f64> {
        let eta = self.headers.eta.as_ref()?;
        // Celery takes a time without an offset as UTC.
        let time = eta.parse::<Timestamp>().or_else(|_| format!("{eta}Z").parse()).ok()?;
        Some(time.as_duration().as_secs_f64())
    }
}

/// Whether it is a message as kombu wraps one.
pub fn is_envelope(payload: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(rename = "body")]
        _body: IgnoredAny,
        #[serde(rename = "properties")]
        _properties: IgnoredAny,
        #[serde(rename = "content-type")]
        _content_type: IgnoredAny,
    }
    parse_json::<Envelope>(payload).is_some()
}

/// An entry of a queue's list.
pub fn listed(payload: &[u8]) -> Option<Facts> {
    Some(Facts { due: parse_json::<Message>(payload)?.due(), ..Facts::default() })
}

/// An entry of `unacked`. Its route is the queue's name, unless it came through a named exchange.
pub fn held(payload: &[u8]) -> Option<Facts> {
    let (message, exchange, routing_key): (Message, Option<String>, String) = parse_json(payload)?;
    let route = match exchange.filter(|name| !name.is_empty()) {
        Some(exchange) => format!("\0{exchange}\0{routing_key}"),
        None => routing_key,
    };
    Some(Facts { route, due: message.due() })
}

/// The exchange and the routing key of a route that has them. Such routes sort before all others.
pub fn through_exchange(route: &str) -> Option<(&str, &str)> {
    route.strip_prefix('\0')?.split_once('\0')
}
