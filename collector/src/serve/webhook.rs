//! POSTs to a URL of the user's. Its path and query are secrets, and appear in no message.

use std::{fmt, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use ureq::{
    Agent,
    http::{StatusCode, Uri},
    tls::{RootCerts, TlsConfig},
};

/// Well inside the time for which a collector holds a message.
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Webhook {
    agent: Agent,
    url: Uri,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("{0}")]
    Link(String),
}

impl Failure {
    /// Whether the hook works, and objects to this very message.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::Status(status) if matches!(status.as_u16(), 400 | 413 | 422))
    }
}

impl Webhook {
    pub fn new(url: &str) -> Result<Self> {
        let url = url::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.and_then(|url| url.as_str().parse().ok());
        let url = url.context("the webhook is not an http:// or https:// URL")?;
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(
                rustls::crypto::aws_lc_rs::default_provider(),
            ));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(DEADLINE))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(0)
            .user_agent(concat!("warpwatch/", env!("CARGO_PKG_VERSION")));
        Ok(Self { agent: config.build().into(), url })
    }

    pub async fn post(&self, json: String) -> Result<(), Failure> {
        let link = |error: &dyn fmt::Display| {
            Failure::Link(error.to_string().replace(&self.url.to_string(), "its URL"))
        };
        let request = self.agent.post(&self.url).content_type("application/json");
        let (answer, answered) = oneshot::channel();
        // The runtime would wait for one of its own threads, and a hung hook would delay the exit.
        let send = move || answer.send(request.send(json).map(|response| response.status())).ok();
        thread::Builder::new().spawn(send).map_err(|error| link(&error))?;
        match answered.await.map_err(|error| link(&error))?.map_err(|error| link(&error))? {
            status if status.is_success() => Ok(()),
            status => Err(Failure::Status(status)),
        }
    }
}

impl fmt::Display for Webhook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the webhook at {}", self.url.host().unwrap_or_default())
    }
}
