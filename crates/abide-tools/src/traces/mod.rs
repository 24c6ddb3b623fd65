//! Sending traces to an OpenTelemetry collector, over OTLP and HTTP.
//!
//! ```no_run
//! use abide_harness::Harness;
//! use abide_tools::traces::Otlp;
//!
//! # async fn example() -> abide_harness::Result<()> {
//! let traces = Otlp::from_variables(|name| std::env::var(name).ok(), |why| eprintln!("{why}"))?;
//! let mut builder = Harness::builder(abide_storage::Memory::new());
//! if let Some(traces) = &traces {
//!     builder = builder.tracer(traces.clone());
//! }
//! let harness = builder.open().await?;
//! // …
//! harness.close().await?;
//! if let Some(traces) = traces {
//!     traces.flush().await;
//! }
//! # Ok(())
//! # }
//! ```

mod collector;
mod conventions;
mod protocol;

use std::{sync::Arc, time::Duration};

use abide_harness::{Error, Span, Tracer};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use self::collector::Collector;

/// How long a span waits for others to go with it. A kill loses those that wait.
const LINGER: Duration = Duration::from_millis(250);

/// How many spans may wait. Later ones are dropped.
const MOST_WAITING: usize = 16_384;
const MOST_AT_ONCE: usize = 2048;

const RETRY_PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(15)];

/// How long a program that is ending waits for its collector.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

/// A [`Tracer`] that sends spans in the background, so that a collector which is slow or down delays nothing. Its spans
/// hold no prompt, answer, argument or result. Clones share it.
#[derive(Clone)]
pub struct Otlp {
    queue: Arc<Queue>,
    _sender: Arc<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Queue {
    spans: Mutex<Vec<protocol::Span>>,
    arrived: Notify,
    hurry: Notify,
    /// Whether any span waits, or is on its way.
    is_busy: watch::Sender<bool>,
}

impl Otlp {
    /// The variables that say where traces go, and so may hold a key.
    pub const VARIABLES: [&str; 4] = [
        "OTEL_EXPORTER_OTLP_HEADERS",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    ];

    /// The exporter that OpenTelemetry's variables describe, if they name an endpoint. `warn` is told when spans begin to
    /// be lost. It needs a Tokio runtime.
    pub fn from_variables(
        lookup: impl Fn(&str) -> Option<String>,
        warn: impl Fn(&str) + Send + 'static,
    ) -> Result<Option<Self>, Error> {
        Ok(Collector::from_variables(&lookup)?.map(|collector| {
            let queue = Arc::new(Queue::default());
            let sender = tokio::spawn(keep_sending(queue.clone(), collector, Box::new(warn)));
            Self { queue, _sender: Arc::new(AbortOnDropHandle::new(sender)) }
        }))
    }

    /// Sends what waits, for at most a second. Call it once the harness has closed.
    pub async fn flush(&self) {
        self.queue.hurry.notify_one();
        let mut is_busy = self.queue.is_busy.subscribe();
        _ = timeout(FLUSH_PATIENCE, is_busy.wait_for(|is_busy| !is_busy)).await;
    }
}

impl Tracer for Otlp {
    fn record(&self, span: Span<'_>) {
        let Some(span) = conventions::encode(span) else { return };
        let mut spans = self.queue.spans.lock();
        if spans.is_empty() {
            self.queue.is_busy.send_replace(true);
            self.queue.arrived.notify_one();
        }
        if spans.len() < MOST_WAITING {
            spans.push(span);
        }
    }
}

async fn keep_sending(queue: Arc<Queue>, collector: Collector, warn: Box<dyn Fn(&str) + Send>) {
    let mut has_warned = false;
    loop {
        queue.arrived.notified().await;
        _ = timeout(LINGER, queue.hurry.notified()).await;
        let mut spans = std::mem::take(&mut *queue.spans.lock());
        let mut loss = (spans.len() == MOST_WAITING).then(|| "the collector does not keep up".to_owned());
        while !spans.is_empty() {
            let batch = spans.split_off(spans.len().saturating_sub(MOST_AT_ONCE));
            if let Err(why) = send_patiently(&collector, collector.encode(batch)).await {
                loss = Some(why);
                break;
            }
        }
        if let Some(why) = loss.as_ref().filter(|_| !has_warned) {
            warn(&format!("traces are being lost: {why}"));
        }
        has_warned = loss.is_some();
        let waiting = queue.spans.lock();
        queue.is_busy.send_replace(!waiting.is_empty());
    }
}

async fn send_patiently(collector: &Collector, request: Vec<u8>) -> Result<(), String> {
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        let Err(refusal) = collector.send(request.clone()).await else { return Ok(()) };
        sleep(pauses.next().filter(|_| refusal.may_pass).ok_or(refusal.why)?).await;
    }
}
