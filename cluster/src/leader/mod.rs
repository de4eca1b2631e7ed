//! What a node does while it leads: it keeps track of the others, and alone changes definitions and
//! heads.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{
    Error, Result,
    spread::{
        ClusterEvent, ClusterStorage, LeaderTerm, MetadataEntry, MetadataStore, NodeStatus,
        RpcRequest, Scheduler,
    },
};
use tokio::{
    sync::{
        Mutex, Semaphore,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
    time::Instant,
};

use crate::{
    directory::{Change, Condition, Scope, persist},
    fleet::{Crew, JobFleet},
    frame::{Frame, Kind},
    membership::Member,
    node::{Inner, State, Status},
    shares::Blame,
};

const DEFINITIONS: &str = "pipelines/";
const HEADS: &str = "heads/";

/// A new leader waits this long for nodes that it has not heard from, before it places actors
/// without them.
const ROLL_CALL: Duration = Duration::from_millis(1500);

/// A node that another cannot reach, though the leader can, gets no actors for this long if they
/// can go elsewhere.
const SHUNNING: Duration = Duration::from_secs(60);

/// The leader's own state. Dropping it ends the term.
pub(crate) struct Reign {
    began: Instant,
    /// Until it is given to the server.
    term: Option<Arc<Office>>,
    /// It has no permits, and is closed at the end.
    pub(crate) end: Arc<Semaphore>,
    questions: UnboundedSender<RpcRequest>,
    pub(crate) subjects: BTreeMap<u64, Subject>,
    /// By deployment.
    pub(crate) crews: BTreeMap<u64, Crew>,
}

/// What the leader knows of a member.
#[derive(Default)]
pub(crate) struct Subject {
    pub(crate) status: Status,
    /// Since when it has been heard without a break.
    heard_since: Option<Instant>,
    /// Why a link with it last broke.
    fault: Option<String>,
    pub(crate) shunned: Option<(Instant, String)>,
    /// Why it last could not run a job.
    pub(crate) refusal: Option<String>,
}

impl Drop for Reign {
    fn drop(&mut self) {
        self.end.close();
    }
}

pub(crate) fn name_of(members: &[Member], since: u64) -> &str {
    members
        .iter()
        .find(|member| member.since == since)
        .map_or("?", |member| &member.name)
}

impl Reign {
    pub(crate) fn ask(&self, question: RpcRequest) {
        if self.term.is_none() {
            let _ = self.questions.send(question);
        }
    }

    pub(crate) fn hear(&mut self, from: u64, frame: &Frame, members: &[Member]) -> io::Result<()> {
        match (frame.kind, self.crews.get_mut(&frame.address)) {
            (Kind::Status, _) => {
                let subject = self.subjects.entry(from).or_default();
                subject.status = frame.value()?;
                subject.heard_since.get_or_insert_with(Instant::now);
            }
            (Kind::ToLeader, Some(crew)) => crew.tell(ClusterEvent::Message(frame.body.clone())),
            (Kind::Blame, Some(crew)) if !crew.is_lost => {
                let Blame { lost, why } = frame.value()?;
                let what = format!(
                    "node `{}` lost node `{}`: {why}",
                    name_of(members, from),
                    name_of(members, lost)
                );
                crew.lose(what.clone());
                if members.first().is_some_and(|leader| leader.since != lost) {
                    self.subjects.entry(lost).or_default().shunned =
                        Some((Instant::now() + SHUNNING, what));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl State {
    /// Since when a member could be given actors, or why it cannot.
    pub(crate) fn standing(&self, member: &Member) -> Result<Instant, String> {
        self.me
            .iter()
            .try_for_each(|me| member.conflict(me).map_or(Ok(()), Err))?;
        let subject = self
            .reign
            .as_ref()
            .and_then(|reign| reign.subjects.get(&member.since));
        let is_linked = self.links.get(&member.since).is_some_and(|link| link.is_up);
        let fault = || {
            subject
                .and_then(|subject| subject.fault.as_deref())
                .unwrap_or("it has not been heard from")
        };
        subject
            .and_then(|subject| subject.heard_since)
            .filter(|_| is_linked)
            .ok_or_else(|| format!("the leader has no link with it: {}", fault()))
    }
}

impl Inner {
    /// Begins, keeps up or ends this node's term.
    pub(crate) fn govern(self: &Arc<Self>, state: &mut State, leads: bool) {
        let Some(me) = state.me.clone().filter(|_| leads) else {
            return state.reign = None;
        };
        if state.reign.is_none() && !state.status.draining {
            let (questions, asked) = unbounded_channel();
            let end = Arc::new(Semaphore::new(0));
            let term = Some(Arc::new(Office {
                node: self.clone(),
                me,
                end: end.clone(),
                asked: asked.into(),
            }));
            state.reign = Some(Reign {
                began: Instant::now(),
                term,
                end,
                questions,
                subjects: BTreeMap::new(),
                crews: BTreeMap::new(),
            });
        }
        let members = state.members.clone();
        members
            .iter()
            .for_each(|member| _ = self.link(state, member));
        let all_are_heard = members.iter().all(|member| state.standing(member).is_ok());
        let Some(reign) = &mut state.reign else {
            return;
        };
        // One that is newer than the list has only just joined.
        reign.subjects.retain(|since, _| {
            members.iter().any(|member| member.since == *since)
                || members.last().is_some_and(|last| last.since < *since)
        });
        reign.subjects.values_mut().for_each(|subject| {
            _ = subject
                .shunned
                .take_if(|(until, _)| *until <= Instant::now())
        });
        if let Some(term) = reign
            .term
            .take_if(|_| all_are_heard || reign.began.elapsed() >= ROLL_CALL)
        {
            let _ = self.new_terms.send(term);
        }
        state.review_placements();
    }

    pub(crate) fn lose_subject(&self, state: &mut State, peer: u64, why: &str) {
        let Some(reign) = &mut state.reign else {
            return;
        };
        let subject = reign.subjects.entry(peer).or_default();
        subject.heard_since = None;
        subject.fault = Some(why.to_owned());
        let hit = reign.crews.values_mut().filter(|crew| crew.has(peer));
        for crew in hit {
            crew.lose(format!(
                "node `{}` was lost: {why}",
                name_of(&state.members, peer)
            ));
        }
    }

    /// Only with the leader's entry can heads be changed.
    pub(crate) fn vault(self: &Arc<Self>, leader: Option<Member>) -> ClusterStorage {
        ClusterStorage {
            objects: self.objects.clone(),
            metadata: Arc::new(Heads(self.clone(), leader.unwrap_or_default())),
        }
    }

    async fn read(&self, key: &str) -> Result<MetadataEntry> {
        let mut found = persist(|| self.directory.get(key, Scope::One)).await?;
        let entry = found.entries.pop();
        Ok(MetadataEntry {
            version: entry.as_ref().map_or(0, |entry| entry.changed),
            value: entry.map(|entry| entry.value),
            clock: found.revision,
        })
    }

    async fn change_as(
        &self,
        leader: &Member,
        condition: Condition,
        changes: &[Change],
    ) -> Result<Option<u64>> {
        let conditions = [
            Condition::Created(leader.key(), leader.since.max(1)),
            condition,
        ];
        persist(|| self.directory.change(&conditions, changes)).await
    }

    /// The version keeps an attempt that arrives late from undoing a later change.
    async fn swap(&self, leader: &Member, key: String, version: u64, value: Bytes) -> Result<u64> {
        let put = [Change::Put(key.clone(), value.clone(), 0)];
        match self
            .change_as(leader, Condition::Changed(key.clone(), version), &put)
            .await?
        {
            Some(version) => Ok(version),
            // An attempt whose answer was lost may have made the change.
            None => self
                .change_as(leader, Condition::Holds(key, value), &put)
                .await?
                .ok_or_else(deposed),
        }
    }
}

fn deposed() -> Error {
    Error::interrupted("another node has taken the lead")
}

struct Heads(Arc<Inner>, Member);

#[async_trait]
impl MetadataStore for Heads {
    async fn read(&self, pipeline: &str) -> Result<MetadataEntry> {
        self.0.read(&format!("{HEADS}{pipeline}")).await
    }

    async fn swap(&self, pipeline: &str, version: u64, value: Bytes) -> Result<u64> {
        self.0
            .swap(&self.1, format!("{HEADS}{pipeline}"), version, value)
            .await
    }
}

/// A term, as the server has it.
struct Office {
    node: Arc<Inner>,
    me: Member,
    end: Arc<Semaphore>,
    asked: Mutex<UnboundedReceiver<RpcRequest>>,
}

#[async_trait]
impl LeaderTerm for Office {
    fn storage(&self) -> ClusterStorage {
        self.node.vault(Some(self.me.clone()))
    }

    async fn definitions(&self) -> Result<Vec<(String, Bytes)>> {
        let found = persist(|| self.node.directory.get(DEFINITIONS, Scope::All)).await?;
        Ok(found
            .entries
            .into_iter()
            .map(|entry| (entry.key.replacen(DEFINITIONS, "", 1), entry.value))
            .collect())
    }

    async fn store_definition(&self, pipeline: &str, definition: Bytes) -> Result {
        // The lease may outlast the term, and a pipeline that ended with the term has not failed.
        if self.end.is_closed() {
            return Err(deposed());
        }
        let key = format!("{DEFINITIONS}{pipeline}");
        let version = self.node.read(&key).await?.version;
        self.node
            .swap(&self.me, key, version, definition)
            .await
            .map(drop)
    }

    async fn delete_definition(&self, pipeline: &str) -> Result {
        let key = format!("{DEFINITIONS}{pipeline}");
        let version = self.node.read(&key).await?.version;
        let changes = [key.clone(), format!("{HEADS}{pipeline}")].map(Change::Delete);
        match self
            .node
            .change_as(&self.me, Condition::Changed(key.clone(), version), &changes)
            .await?
        {
            Some(_) => Ok(()),
            None => self
                .node
                .change_as(&self.me, Condition::Created(key, 0), &[])
                .await?
                .map(drop)
                .ok_or_else(deposed),
        }
    }

    fn scheduler(&self, job: Bytes) -> Arc<dyn Scheduler> {
        Arc::new(JobFleet::new(
            self.node.clone(),
            self.me.clone(),
            self.end.clone(),
            job,
        ))
    }

    fn nodes(&self) -> Vec<NodeStatus> {
        let state = self.node.state.lock();
        let unknown = Subject::default();
        let Some(reign) = &state.reign else {
            return Vec::new();
        };
        let describe = |member: &Member| {
            let subject = reign.subjects.get(&member.since).unwrap_or(&unknown);
            NodeStatus {
                leads: member.since == self.me.since,
                problem: state
                    .standing(member)
                    .err()
                    .or(subject.shunned.clone().map(|(_, why)| why))
                    .or(subject.refusal.clone()),
                actors: reign
                    .crews
                    .values()
                    .map(|crew| crew.actors_on(member.since))
                    .sum(),
                ..subject.status.of(member)
            }
        };
        state.members.iter().map(describe).collect()
    }

    async fn next_request(&self) -> Option<RpcRequest> {
        self.asked.lock().await.recv().await
    }

    async fn end(&self) {
        let _ = self.end.acquire().await;
    }
}
