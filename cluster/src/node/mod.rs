//! One node: what it knows, what it does when a frame comes or a link breaks, and what it offers to
//! its server.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, Result,
    spread::{BuildPipeline, Cluster, LeaderTerm, NodeStatus, ObjectStorage, Usage},
};
use tokio::{
    sync::{
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
        oneshot,
    },
    time::{Instant, sleep},
};

use crate::{
    directory::Directory,
    frame::{Frame, Kind, invalid},
    link::{Hearing, Link},
    membership::{Member, Profile},
    network::Network,
    shares::Share,
    term::Reign,
};

pub(crate) struct Node(Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) profile: Profile,
    pub(crate) directory: Arc<dyn Directory>,
    pub(crate) objects: Arc<dyn ObjectStorage>,
    pub(crate) network: Arc<dyn Network>,
    pub(crate) build: OnceLock<BuildPipeline>,
    pub(crate) state: Mutex<State>,
    pub(crate) bytes_sent: AtomicU64,
    tasks: UnboundedSender<BoxFuture<'static, ()>>,
    pub(crate) new_terms: UnboundedSender<Arc<dyn LeaderTerm>>,
    terms: tokio::sync::Mutex<UnboundedReceiver<Arc<dyn LeaderTerm>>>,
}

/// Other nodes are known by [`Member::since`].
pub(crate) struct State {
    /// `None` while it has no lease.
    pub(crate) me: Option<Member>,
    pub(crate) lease: u64,
    /// Until then the lease is known to hold.
    pub(crate) sure_until: Instant,
    pub(crate) has_left: bool,
    /// The oldest first.
    pub(crate) members: Vec<Member>,
    pub(crate) links: BTreeMap<u64, Link>,
    pub(crate) hearing: BTreeMap<u64, Hearing>,
    /// By deployment.
    pub(crate) shares: BTreeMap<u64, Share>,
    /// With those that have been dismissed, and whose actors are not yet gone.
    pub(crate) running_shares: usize,
    pub(crate) reign: Option<Reign>,
    pub(crate) status: Status,
    /// Whom it last sent its status to, and when.
    reported: Option<(u64, Instant)>,
    /// By number, with who was asked. `None` is a refusal.
    questions: BTreeMap<u64, (u64, oneshot::Sender<Option<Bytes>>)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) usage: Usage,
    pub(crate) draining: bool,
    pub(crate) bytes_sent: u64,
}

impl State {
    pub(crate) fn since(&self) -> u64 {
        self.me.as_ref().map_or(0, |me| me.since)
    }

    /// A node that cannot reach etcd does not know.
    pub(crate) fn leader(&self) -> Option<&Member> {
        self.members
            .first()
            .filter(|_| self.me.is_some() && Instant::now() < self.sure_until)
    }
}

impl Status {
    pub(crate) fn of(self, member: &Member) -> NodeStatus {
        NodeStatus {
            id: member.name.clone(),
            address: Some(member.address.clone()),
            version: member.version.clone(),
            labels: member.labels.clone(),
            cores: member.cores,
            draining: self.draining,
            bytes_sent: self.bytes_sent,
            usage: self.usage,
            ..NodeStatus::default()
        }
    }
}

/// A node's tasks, which all run on one thread.
pub(crate) struct Work(UnboundedReceiver<BoxFuture<'static, ()>>);

impl Work {
    /// It needs a `LocalSet`.
    pub(crate) async fn run(mut self) {
        while let Some(task) = self.0.recv().await {
            tokio::task::spawn_local(task);
        }
    }
}

impl Node {
    pub(crate) fn new(
        profile: Profile,
        directory: Arc<dyn Directory>,
        objects: Arc<dyn ObjectStorage>,
        network: Arc<dyn Network>,
    ) -> (Self, Work) {
        let (tasks, work) = unbounded_channel();
        let (new_terms, terms) = unbounded_channel();
        let state = State {
            me: None,
            lease: 0,
            sure_until: Instant::now(),
            has_left: false,
            members: Vec::new(),
            links: BTreeMap::new(),
            hearing: BTreeMap::new(),
            shares: BTreeMap::new(),
            running_shares: 0,
            reign: None,
            status: Status::default(),
            reported: None,
            questions: BTreeMap::new(),
        };
        let build = OnceLock::new();
        let state = state.into();
        let terms = terms.into();
        (
            Self(Arc::new(Inner {
                profile,
                directory,
                objects,
                network,
                build,
                state,
                bytes_sent: 0.into(),
                tasks,
                new_terms,
                terms,
            })),
            Work(work),
        )
    }
}

impl Inner {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let _ = self.tasks.send(Box::pin(task));
    }

    async fn keep_up(self: Arc<Self>) {
        loop {
            self.tick(&mut self.state.lock());
            sleep(self.beat() / 4).await;
        }
    }

    fn tick(self: &Arc<Self>, state: &mut State) {
        state.questions.retain(|_, (_, asker)| !asker.is_closed());
        let leader = state.leader().cloned();
        self.govern(
            state,
            leader
                .as_ref()
                .is_some_and(|leader| leader.since == state.since()),
        );
        let Some(leader) = leader else { return };
        if !state.links.contains_key(&leader.since)
            || state
                .reported
                .is_none_or(|(to, at)| to != leader.since || at.elapsed() >= self.beat())
        {
            let status = Status {
                bytes_sent: self.bytes_sent.load(Relaxed),
                ..state.status
            };
            self.link(state, &leader)
                .send(Frame::of(Kind::Status, 0, &status));
            state.reported = Some((leader.since, Instant::now()));
        }
    }

    pub(crate) fn set_members(self: &Arc<Self>, members: Vec<Member>) {
        let state = &mut *self.state.lock();
        let before = std::mem::take(&mut state.members);
        let gone: Vec<_> = before
            .iter()
            .map(|old| old.since)
            .filter(|old| members.iter().all(|member| member.since != *old))
            .collect();
        state.members = before;
        for since in gone {
            self.lose(state, since, "it has left, or its lease has ended");
            state.hearing.remove(&since);
        }
        state.members = members;
        self.tick(state);
    }

    /// The lease has ended.
    pub(crate) fn forget_all(self: &Arc<Self>, state: &mut State) {
        (
            state.me,
            state.reign,
            state.shares,
            state.links,
            state.hearing,
            state.questions,
        ) = Default::default();
    }

    /// What this node has sent to another may not have arrived.
    pub(crate) fn lose(self: &Arc<Self>, state: &mut State, peer: u64, why: &str) {
        state.links.remove(&peer);
        self.abandon_shares(state, peer, why, |share| share.involves(peer));
        self.lose_subject(state, peer, why);
        state.questions.retain(|_, (asked, _)| *asked != peer);
    }

    /// What another has sent to this one may not have. Between two shares, that is the sender's to
    /// report.
    pub(crate) fn stop_hearing(self: &Arc<Self>, state: &mut State, peer: u64, why: &str) {
        state.hearing.remove(&peer);
        self.abandon_shares(state, peer, why, |share| share.leader.since == peer);
        self.lose_subject(state, peer, why);
        state.questions.retain(|_, (asked, _)| *asked != peer);
    }

    /// It runs on the node's thread. After an error the link is dropped.
    pub(crate) fn hear(self: &Arc<Self>, from: u64, frame: Frame) -> io::Result<()> {
        let state = &mut *self.state.lock();
        match frame.kind {
            Kind::Hello => return Err(invalid("it said hello twice")),
            Kind::Ping => {}
            Kind::Enlist => self.enlist(state, frame.address, frame.value()?)?,
            Kind::Dismiss => _ = state.shares.remove(&frame.address),
            Kind::ToShare => {
                if let Some(share) = state.shares.get(&frame.address) {
                    share.give(frame.body.clone());
                }
            }
            Kind::Status | Kind::Blame | Kind::ToLeader => state
                .reign
                .iter_mut()
                .try_for_each(|reign| reign.hear(from, &frame, &state.members))?,
            Kind::Question => self.take_question(state, from, frame),
            Kind::Answer | Kind::Decline => {
                if let Some((_, asker)) = state.questions.remove(&frame.address) {
                    let _ = asker.send((frame.kind == Kind::Answer).then_some(frame.body));
                }
            }
        }
        Ok(())
    }

    fn take_question(
        self: &Arc<Self>,
        state: &State,
        from: u64,
        Frame { address, body, .. }: Frame,
    ) {
        let (answerer, answer) = oneshot::channel();
        let node = self.clone();
        for (reign, answerer) in state.reign.iter().zip([answerer]) {
            reign.ask((body.clone(), answerer));
        }
        self.spawn(async move {
            let frame = answer
                .await
                .map_or(Frame::bare(Kind::Decline, address), |body| Frame {
                    kind: Kind::Answer,
                    address,
                    body,
                });
            let state = &mut *node.state.lock();
            if let Some(asker) = state
                .members
                .iter()
                .find(|member| member.since == from)
                .cloned()
            {
                node.link(state, &asker).send(frame);
            }
        });
    }
}

#[async_trait]
impl Cluster for Node {
    fn name(&self) -> &str {
        &self.0.profile.name
    }

    async fn join(&self, build: BuildPipeline) -> Result {
        let _ = self.0.build.set(build);
        self.0.join().await?;
        self.0.spawn(self.0.clone().accept_links());
        self.0.spawn(self.0.clone().keep_up());
        Ok(())
    }

    async fn next_term(&self) -> Arc<dyn LeaderTerm> {
        match self.0.terms.lock().await.recv().await {
            Some(term) => term,
            None => std::future::pending().await,
        }
    }

    fn leader(&self) -> Option<String> {
        self.0
            .state
            .lock()
            .leader()
            .map(|leader| leader.name.clone())
    }

    async fn ask_leader(&self, question: Bytes) -> Result<Bytes> {
        let (asker, answer) = oneshot::channel();
        let address = fastrand::u64(..);
        let leaderless = || {
            Error::retryable(
                "the cluster has no leader just now, or this node cannot reach it or etcd",
            )
        };
        {
            let state = &mut *self.0.state.lock();
            // A leader that has not yet seen this node in etcd could not answer it.
            let leader = state
                .leader()
                .map(|leader| leader.since)
                .filter(|since| state.hearing.contains_key(since));
            let (leader, link) = leader
                .and_then(|since| state.links.get_key_value(&since))
                .filter(|(_, link)| link.is_up)
                .ok_or_else(leaderless)?;
            link.send(Frame {
                kind: Kind::Question,
                address,
                body: question,
            });
            state.questions.insert(address, (*leader, asker));
        }
        answer
            .await
            .map_err(|_| Error::interrupted("the leader was lost before it answered"))?
            .ok_or_else(leaderless)
    }

    fn report(&self, usage: Usage) {
        self.0.state.lock().status.usage = usage;
    }

    fn own_status(&self) -> NodeStatus {
        let state = self.0.state.lock();
        let status = Status {
            bytes_sent: self.0.bytes_sent.load(Relaxed),
            ..state.status
        };
        let own = status.of(&state.me.clone().unwrap_or_default());
        NodeStatus {
            id: self.name().to_owned(),
            leads: state.reign.is_some(),
            ..own
        }
    }

    async fn drain(&self) {
        {
            let state = &mut *self.0.state.lock();
            state.status.draining = true;
            state.reported = None;
            self.0.tick(state);
        }
        loop {
            // An order to run a share may be on its way.
            sleep(Duration::from_millis(100)).await;
            if self.0.state.lock().running_shares == 0 {
                return;
            }
        }
    }

    async fn leave(&self) {
        let lease = {
            let state = &mut *self.0.state.lock();
            state.has_left = true;
            self.0.forget_all(state);
            state.lease
        };
        if let Err(cause) = self.0.directory.revoke(lease).await {
            tracing::warn!("the others will miss this node only when its lease ends: {cause}");
        }
    }
}
