//! What a server is for as long as it runs. In a cluster it has pipelines only while its node
//! leads.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tejo_core::{
    Result,
    spread::{Cluster, LeaderTerm, NodeStatus, Usage},
};
use tokio::sync::{Semaphore, watch};

use crate::{AppSchema, registry::Registry, routes, shelf::Shelf, views::NODE, workshop::Workshop};

/// Event streams and taps that may be open at once.
const MAX_VIEWERS: usize = 100;

/// After this, a node that is shutting down leaves with its actors, as if it had been killed.
const DRAINING: Duration = Duration::from_secs(20);

/// No pipeline runs again until a leader that is shutting down has left. So one that is slow to
/// stop gets only this long, and then goes on from its last checkpoint.
const HANDOVER: Duration = Duration::from_secs(5);

pub(crate) struct Front {
    workshop: Option<Arc<Workshop>>,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    /// In a cluster, that of the latest term, and closed when that is over.
    registry: Mutex<Arc<Registry>>,
    /// Marked each second, and at each change.
    pub(crate) news: watch::Sender<()>,
    pub(crate) viewers: Arc<Semaphore>,
    pub(crate) usage: Mutex<Usage>,
    closed: AtomicBool,
}

impl Front {
    pub(crate) fn new(workshop: Option<Workshop>, cluster: Option<Arc<dyn Cluster>>) -> Self {
        let workshop = workshop.map(Arc::new);
        let news = watch::Sender::new(());
        let means = workshop
            .clone()
            .and_then(|workshop| Some((workshop.clone(), Shelf::Disk(workshop.disk.clone()?))));
        let registry = Arc::new(Registry::new(means, news.clone()));
        for _ in cluster.iter() {
            registry.close();
        }
        let viewers = Semaphore::new(MAX_VIEWERS).into();
        Self {
            workshop,
            cluster,
            registry: registry.into(),
            news,
            viewers,
            usage: Mutex::default(),
            closed: false.into(),
        }
    }

    pub(crate) fn apps(&self) -> &[AppSchema] {
        self.workshop
            .as_ref()
            .map_or(&[], |workshop| &workshop.schemas)
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.registry.lock().clone()
    }

    /// Its registry, unless another node has the pipelines.
    pub(crate) fn leading(&self) -> Option<Arc<Registry>> {
        Some(self.registry()).filter(|registry| self.cluster.is_none() || !registry.is_closed())
    }

    /// All of them, if it leads.
    pub(crate) fn nodes(&self) -> Vec<NodeStatus> {
        let registry = self.registry();
        if let Some(Shelf::Cluster(term)) = registry.shelf() {
            return term.nodes();
        }
        let running = registry
            .all()
            .into_iter()
            .filter(|entry| entry.running().is_ok());
        let widths = running.filter_map(|entry| entry.live.lock().blueprint.clone());
        vec![NodeStatus {
            id: NODE.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            leads: true,
            actors: widths
                .map(|plan| {
                    plan.operators
                        .iter()
                        .map(|operator| operator.parallelism)
                        .sum::<usize>()
                })
                .sum(),
            usage: *self.usage.lock(),
            ..NodeStatus::default()
        }]
    }

    /// Resumes its pipelines, or joins its cluster.
    pub(crate) async fn start(self: &Arc<Self>) -> Result {
        let (Some(cluster), Some(workshop)) = (self.cluster.clone(), self.workshop.clone()) else {
            return self.registry().resume(None).await;
        };
        cluster.join(workshop.clone().builder()).await?;
        let front = self.clone();
        actix_rt::spawn(async move {
            while !front.is_closed() {
                front
                    .lead(cluster.next_term().await, &workshop, cluster.name())
                    .await;
            }
        });
        Ok(())
    }

    async fn lead(
        self: &Arc<Self>,
        term: Arc<dyn LeaderTerm>,
        workshop: &Arc<Workshop>,
        name: &str,
    ) {
        let registry = Arc::new(Registry::new(
            Some((workshop.clone(), Shelf::Cluster(term.clone()))),
            self.news.clone(),
        ));
        loop {
            if term.end().now_or_never().is_some() || self.is_closed() {
                return;
            }
            match registry
                .resume(Some(&format!("node `{name}` has taken the lead")))
                .await
            {
                Ok(()) => break,
                Err(cause) => tracing::warn!("cannot read the pipelines' definitions: {cause}"),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        *self.registry.lock() = registry.clone();
        if !self.is_closed() {
            self.news.send_replace(());
            routes::answer_questions(self, &*term).await;
        }
        registry.close();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Why a request should go to another server, if it should.
    pub(crate) fn unreadiness(&self) -> Option<&'static str> {
        let lacks_leader = self
            .cluster
            .as_ref()
            .is_some_and(|cluster| cluster.leader().is_none());
        self.is_closed()
            .then_some("it is shutting down")
            .or(lacks_leader.then_some("it knows of no leader; check etcd"))
    }

    /// Ends the event streams, and has its own pipelines begin to stop.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        self.registry().close();
    }

    /// A leader stops the pipelines at a checkpoint, for the next to resume. Any other node has its
    /// actors moved.
    pub(crate) async fn shut_down(&self) {
        self.close();
        if self.cluster.is_some() {
            for run in self.registry().all().iter().filter_map(|entry| entry.run()) {
                run.monitor.limit_stop(HANDOVER);
            }
        }
        self.registry().shut_down().await;
        if let Some(cluster) = &self.cluster {
            let _ = tokio::time::timeout(DRAINING, cluster.drain()).await;
            cluster.leave().await;
        }
    }
}
