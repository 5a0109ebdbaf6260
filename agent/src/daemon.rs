//! The agent that is left in the field.
//!
//! Two tasks share one thread and one [`Daemon`]. The foreman decides when to measure, and does;
//! the courier owns the link. Neither waits for the other, and no borrow lasts across an `await`.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
};

use anyhow::{Context, Result};
use tokio::sync::{Notify, oneshot, watch};
use tracing::{info, warn};
use warpwatch_protocol::{JobState, Presence};

use crate::{
    config::Config,
    durable,
    identity::Identity,
    link::Broker,
    lock::Lock,
    plan::{Plan, SuiteName},
};

mod courier;
mod foreman;
mod hooks;
mod hours;
mod jobs;
mod memory;
mod moment;
mod schedule;
mod session;
mod settings;
mod software;

use foreman::Foreman;
use jobs::Jobs;
use memory::Memory;
use moment::Moment;
pub use settings::Settings;

pub struct Daemon {
    config: Config,
    identity: Identity,
    _only_daemon: Lock,
    memory: RefCell<Memory>,
    jobs: RefCell<Jobs>,
    presence: Cell<Presence>,
    /// Why runs are held back.
    obstacle: RefCell<Option<String>>,
    /// Wakes the courier.
    news: Notify,
    /// Wakes the foreman.
    new_job: Notify,
    stop_reason: watch::Sender<Option<String>>,
}

impl Daemon {
    pub fn open(mut config: Config) -> Result<Self> {
        let identity = Identity::establish(&mut config)?;
        let state = &identity.state;
        let only_daemon = state.try_lock("daemon.lock")?.with_context(|| {
            format!("another daemon uses the state folder {}", state.folder().display())
        })?;
        let memory = durable::read_json(&memory_file(&identity))?.unwrap_or_default();
        Ok(Self {
            config,
            identity,
            _only_daemon: only_daemon,
            memory: RefCell::new(memory),
            jobs: RefCell::default(),
            presence: Cell::new(Presence::Online),
            obstacle: RefCell::default(),
            news: Notify::new(),
            new_job: Notify::new(),
            stop_reason: watch::Sender::new(None),
        })
    }

    /// Clears up after a daemon that ended without notice. What fails here is tried again later.
    pub async fn recover(&self) {
        let was_cut = {
            let memory = self.memory.borrow();
            memory.unspooled.is_some() || memory.after_hook_owed
        };
        if was_cut {
            warn!("the last run was cut short, as by a power loss");
            self.remember(|memory| memory.schedule.set_back("a run was cut short", Moment::now()));
        }
        let begun = self.memory.borrow().jobs.clone();
        for job in begun.into_iter().filter(|job| !job.state.is_final()) {
            self.end_job(&job.id, JobState::Failed, Some("the agent was restarted".into()));
        }
        if let Err(error) = self.settle().await {
            warn!("{error:#}");
        }
    }

    /// The plan of the daemon's own runs, and where their results go.
    pub fn prepare(&self) -> Result<(Plan, Option<Broker>)> {
        Ok((self.plan(self.settings().suite)?, self.identity.broker(&self.config)?))
    }

    pub async fn serve(
        &self,
        plan: Plan,
        broker: Option<Broker>,
        stop: impl Future<Output = String>,
    ) {
        let Identity { device, state, .. } = &self.identity;
        info!("started as {device}, with its state in {}", state.folder().display());
        let (working, work_ended) = oneshot::channel::<()>();
        let listen = async {
            self.stop_reason.send_replace(Some(stop.await));
        };
        let work = async {
            Foreman::new(self).work(&plan).await;
            drop(working);
        };
        let deliver = async {
            match &broker {
                Some(broker) => courier::serve(self, broker, work_ended).await,
                None => info!("results wait in {}", state.spool.folder().display()),
            }
        };
        tokio::join!(listen, work, deliver);
        info!("stopped");
    }

    fn settings(&self) -> &Settings {
        &self.config.daemon
    }

    fn plan(&self, suite: Option<SuiteName>) -> Result<Plan> {
        let plan = Plan::new(&self.config, suite, &self.settings().patterns())?;
        Ok(Plan { max_temperature: Some(self.settings().max_temperature.0), ..plan })
    }

    fn is_stopping(&self) -> bool {
        self.stop_reason.borrow().is_some()
    }

    /// Completes with the reason once the daemon is asked to stop.
    async fn stopping(&self) -> String {
        let mut reason = self.stop_reason.subscribe();
        let reason = reason.wait_for(Option::is_some).await;
        reason.ok().and_then(|reason| reason.clone()).unwrap_or_default()
    }

    /// For what must be on the disk before the next step. If it is not, nothing has changed.
    fn commit(&self, change: impl FnOnce(&mut Memory)) -> Result<()> {
        let mut memory = self.memory.borrow().clone();
        change(&mut memory);
        durable::write_json(&memory_file(&self.identity), &memory)?;
        self.memory.replace(memory);
        Ok(())
    }

    /// For what has happened, whether or not the disk has room for it.
    fn remember(&self, change: impl FnOnce(&mut Memory)) {
        let mut memory = self.memory.borrow_mut();
        change(&mut memory);
        if let Err(error) = durable::write_json(&memory_file(&self.identity), &*memory) {
            warn!("{error:#}");
        }
    }

    fn show(&self, presence: Presence, obstacle: Option<String>) {
        self.presence.set(presence);
        if self.obstacle.replace(obstacle.clone()) != obstacle
            && let Some(obstacle) = obstacle
        {
            warn!("waiting: {obstacle}");
        }
        self.news.notify_one();
    }

    /// Pays what the last run left owing, before another may begin. Neither debt blocks the other.
    async fn settle(&self) -> Result<()> {
        let spooled = self.spool_run();
        self.run_after_hook().await.and(spooled)
    }

    fn spool_run(&self) -> Result<()> {
        let Some(run) = self.memory.borrow().unspooled.clone() else { return Ok(()) };
        let spool = &self.identity.state.spool;
        // The power may have failed just after the whole run was spooled.
        if !spool.holds(&run)? {
            spool.put(&run, self.config.device.as_ref())?;
        }
        self.remember(|memory| memory.unspooled = None);
        self.news.notify_one();
        Ok(())
    }
}

fn memory_file(identity: &Identity) -> PathBuf {
    identity.state.folder().join("daemon.json")
}
