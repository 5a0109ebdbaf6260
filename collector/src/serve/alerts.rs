//! Alerts while `serve` runs. Finding them and each way out are loops that never wait for each other.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::SignedDuration;
use prometheus::{IntCounter, IntGaugeVec, register_int_counter, register_int_gauge_vec};
use tokio::time::sleep;
use tracing::{error, info, warn};
use warpwatch_analysis::{alerts::AlertState, data::Policy};
use warpwatch_protocol::Topic;

use super::webhook::Webhook;
use crate::{
    alerts::{AlertSearch, note_silences},
    bus::Bus,
    store::{Queued, Sink, Store},
};

const TICK: Duration = Duration::from_millis(500);
/// Beside ingest, analysis takes at most a fifth of the time, and the look for silent devices a hundredth.
const REST: u32 = 4;
const REST_FROM_SILENCES: u32 = 100;
const BETWEEN_EXPIRIES: Duration = Duration::from_secs(3600);
/// The pause before another try doubles from a second up to this.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_ASKED_PAUSE: SignedDuration = SignedDuration::from_hours(24);
/// A message that the hook rejects must not hold up those behind it.
const TRIES_IF_REJECTED: i64 = 3;

static OPEN: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let help = "Alerts that are not closed, from all collectors";
    register_int_gauge_vec!("warpwatch_open_alerts", help, &["state"]).expect("a valid metric")
});
static FAILURES: LazyLock<IntCounter> = LazyLock::new(|| {
    register_int_counter!("warpwatch_webhook_failures_total", "POSTs that the webhook did not take")
        .expect("a valid metric")
});

pub struct Alerts {
    pub policy: Policy,
    pub webhook: Option<Webhook>,
}

impl Alerts {
    pub async fn run(self, store: Store, bus: Bus) -> Result<()> {
        let search =
            AlertSearch { store: store.clone(), policy: Arc::new(self.policy), rest: REST };
        let (search, store, bus, webhook) = (&search, &store, &bus, self.webhook.as_ref());
        if let Some(webhook) = webhook {
            LazyLock::force(&FAILURES);
            info!("alerts also go to {webhook}");
        }
        tokio::join!(
            repeat("analyse new runs", || async move {
                search.review().await?;
                search.survey_if_due().await
            }),
            watch_for_silence(store, bus),
            repeat("count alerts", || count(store)),
            repeat("publish alerts", || publish(store, bus)),
            repeat("post alerts", || post(store, webhook)),
            repeat("tidy the outbox", || expire(store, webhook)),
        );
        Ok(())
    }
}

/// Logs a failure once, however long it lasts.
async fn repeat<Done: Future<Output = Result<()>>>(what: &str, mut work: impl FnMut() -> Done) {
    let mut failing = false;
    loop {
        let failure = work().await.err();
        if let Some(error) = failure.as_ref().filter(|_| !failing) {
            warn!("cannot {what}, trying again: {error}");
        }
        failing = failure.is_some();
        sleep(TICK).await;
    }
}

async fn watch_for_silence(store: &Store, bus: &Bus) {
    let mut listening_since = Instant::now();
    loop {
        let start = Instant::now();
        let listening = listening_since.elapsed().try_into().unwrap_or(SignedDuration::MAX);
        // The other loops report a database that is away.
        let pause = if bus.is_up() && note_silences(store, listening).await.is_ok() {
            (start.elapsed() * REST_FROM_SILENCES).clamp(TICK, Duration::from_secs(60))
        } else {
            listening_since = Instant::now();
            TICK
        };
        sleep(pause).await;
    }
}

async fn count(store: &Store) -> Result<()> {
    for state in [AlertState::Raised, AlertState::Confirmed, AlertState::Acknowledged] {
        OPEN.with_label_values(&[state.to_string()]).set(store.count_alerts(state).await?);
    }
    Ok(())
}

async fn publish(store: &Store, bus: &Bus) -> Result<()> {
    while bus.is_up()
        && let Some(queued) = store.take_queued(Sink::Topic).await?
    {
        let Queued { alert, tries, body, .. } = &queued;
        let failure = bus.publish_confirmed(&Topic::Alerts, body.clone()).await.err();
        let pause = pause_after(*tries);
        store.settle(&queued, failure.as_ref().map(|_| pause)).await?;
        if let Some(failure) = failure {
            warn!("cannot publish alert {alert}, trying again in {pause:#}: {failure}");
        }
    }
    Ok(())
}

fn pause_after(tries: i64) -> SignedDuration {
    LONGEST_PAUSE.min(SignedDuration::from_secs(1 << (tries - 1).clamp(0, 20)))
}

async fn post(store: &Store, webhook: Option<&Webhook>) -> Result<()> {
    while let Some(webhook) = webhook
        && let Some(queued) = store.take_queued(Sink::Webhook).await?
    {
        let Queued { alert, tries, body, .. } = &queued;
        let Err(failure) = webhook.post(body).await else {
            store.settle(&queued, None).await?;
            sleep(webhook.format.pace()).await;
            continue;
        };
        FAILURES.inc();
        if failure.is_rejection() && *tries >= TRIES_IF_REJECTED {
            store.settle(&queued, None).await?;
            error!("{webhook} rejects alert {alert}, so it is left out: {failure}");
        } else {
            let asked = failure.retry_after().unwrap_or_default().min(LONGEST_ASKED_PAUSE);
            let pause = pause_after(*tries).max(asked);
            store.settle(&queued, Some(pause)).await?;
            warn!("{webhook} did not take alert {alert}, trying again in {pause:#}: {failure}");
        }
    }
    Ok(())
}

async fn expire(store: &Store, webhook: Option<&Webhook>) -> Result<()> {
    let expired = store.expire_queued().await?;
    if expired > 0 && webhook.is_some() {
        error!(
            "gave up on {expired} messages that waited for a week; `alerts --all` has their alerts"
        );
    }
    sleep(BETWEEN_EXPIRIES).await;
    Ok(())
}
