//! The cases. Each disturbs a pipeline in its own way, and has its output checked against the claim.

use std::{fmt, time::Duration};

use fastrand::Rng;
use tejo_core::{DeadLetter, Error, Result};

use super::{
    Fixture, Side,
    pipeline::Instruction,
    process::{Deadline, PipelineProcess},
    scenario::{BATCH, CHECKPOINT_INTERVAL, Scenario, check_hidden},
};
use crate::Endpoint;

const SEED: u64 = 1;

#[derive(Clone, Copy)]
pub(super) enum Case {
    Plain,
    Kills,
    Outage,
    BadRecords,
    Rescaling,
    UnknownOption,
    Password,
}

pub(super) const CASES: [Case; 7] = [
    Case::Plain,
    Case::Kills,
    Case::Outage,
    Case::BadRecords,
    Case::Rescaling,
    Case::UnknownOption,
    Case::Password,
];

impl Case {
    pub(super) fn run(self, mut scenario: Scenario<impl Fixture>) -> Result<Outcome> {
        let scenario = &mut scenario;
        match self {
            Self::Plain => plain(scenario),
            Self::Kills => kills(scenario),
            Self::Outage => outage(scenario),
            Self::BadRecords => bad_records(scenario),
            Self::Rescaling => rescaling(scenario),
            Self::UnknownOption => unknown_option(scenario),
            Self::Password => password(scenario),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain",
            Self::Kills => "kills",
            Self::Outage => "outage",
            Self::BadRecords => "bad records",
            Self::Rescaling => "rescaling",
            Self::UnknownOption => "unknown option",
            Self::Password => "password",
        })
    }
}

/// How a case went that did not fail.
pub(super) enum Outcome {
    /// With what was seen.
    Passed(String),
    /// With the reason.
    NotApplicable(&'static str),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed(evidence) => write!(f, "ok, {evidence}"),
            Self::NotApplicable(reason) => write!(f, "DOES NOT APPLY, as {reason}"),
        }
    }
}

fn plain(scenario: &mut Scenario<impl Fixture>) -> Result<Outcome> {
    scenario.job.rate = None;
    let mut process = scenario.start()?;
    scenario.send(&mut process, 1000);
    finish_without_dead_letters(scenario, process)?;
    Ok(Outcome::Passed(format!("{} records", scenario.sent)))
}

/// Runs with frequent checkpoints are killed at a random moment, which may be within a commit. Runs
/// with none are sure to be killed with records that no checkpoint covers.
fn kills(scenario: &mut Scenario<impl Fixture>) -> Result<Outcome> {
    const NEVER: Duration = Duration::from_secs(3600);

    let mut rng = Rng::with_seed(SEED);
    let mut killed_at = Vec::new();
    for takes_checkpoints in [false, true, true, false, true, true] {
        let mut checkpoints = 0;
        scenario.job.checkpoint_interval = NEVER;
        if takes_checkpoints {
            checkpoints = rng.u64(1..=2);
            scenario.job.checkpoint_interval = CHECKPOINT_INTERVAL;
        }

        let mut process = scenario.start()?;
        scenario.flow(&mut process, rng.u64(BATCH..2 * BATCH), checkpoints)?;
        // This is the random moment, and not a wait for something to happen.
        std::thread::sleep(CHECKPOINT_INTERVAL.mul_f64(rng.f64()));
        process.kill()?;

        killed_at.push(process.last_status()?.reached);
        let first = scenario.first_under_way()?;
        scenario.at_risk.push(first..scenario.sent);
    }

    let process = scenario.start()?;
    finish_without_dead_letters(scenario, process)?;
    Ok(Outcome::Passed(format!(
        "killed at {killed_at:?} of {} records",
        scenario.sent
    )))
}

fn outage(scenario: &mut Scenario<impl Fixture>) -> Result<Outcome> {
    let mut process = scenario.start()?;
    scenario.flow(&mut process, BATCH, 1)?;
    let first = scenario.first_under_way()?;

    let mut noticed = None;
    scenario.fixture.outage(|| {
        noticed = Some(await_waiting(
            &mut process,
            scenario.job.side,
            &mut scenario.sent,
        ));
    });
    let Some(noticed) = noticed else {
        return Ok(Outcome::NotApplicable("the system cannot be taken away"));
    };
    noticed?;

    process.wait_until("the pipeline no longer waits", |status| {
        status.is_running && !status.is_waiting
    })?;
    scenario.at_risk.push(first..scenario.sent);
    scenario.flow(&mut process, BATCH, 1)?;
    finish_without_dead_letters(scenario, process)?;
    Ok(Outcome::Passed(format!("{} records", scenario.sent)))
}

/// Waits until the pipeline says that it waits. A sink is given records meanwhile, because it may
/// notice an outage only when it writes.
fn await_waiting(process: &mut PipelineProcess, side: Side, sent: &mut u64) -> Result {
    let deadline = Deadline::new();
    loop {
        let status = process.status()?;
        if status.is_waiting {
            return Ok(());
        }
        if side == Side::Sink && status.reached >= *sent {
            *sent += 1;
            process.instruct(&Instruction::Release(*sent));
        }
        deadline.pause("the pipeline says that it waits", &status)?;
    }
}

/// A message that no format decodes, and the text by which its dead letter is known.
struct BadMessage {
    marker: &'static str,
    bytes: &'static [u8],
}

const BAD_MESSAGES: [BadMessage; 4] = [
    BadMessage {
        marker: "plain-words",
        bytes: b"nothing but plain-words",
    },
    BadMessage {
        marker: "cut-short",
        bytes: br#"{"count":0,"number":"cut-short"#,
    },
    BadMessage {
        marker: "wrong-type",
        bytes: br#"{"count":0,"number":"wrong-type"}"#,
    },
    BadMessage {
        marker: "not-unicode",
        bytes: b"not-unicode \xff\xc0\x00",
    },
];

fn bad_records(scenario: &mut Scenario<impl Fixture>) -> Result<Outcome> {
    if scenario.job.side == Side::Sink {
        return Ok(Outcome::NotApplicable("a sink decodes nothing"));
    }

    let mut rng = Rng::with_seed(SEED);
    let process = scenario.start()?;
    for bad in BAD_MESSAGES {
        let mut messages = scenario.next_messages(BATCH);
        messages.insert(rng.usize(1..=messages.len()), bad.bytes.to_vec());
        scenario.fixture.send(&messages);
    }

    let mut letters = scenario.finish(process)?;
    for BadMessage { marker, .. } in BAD_MESSAGES {
        let is_its_letter = |letter: &mut DeadLetter| letter.record.to_string().contains(marker);
        let count = letters.extract_if(.., is_its_letter).count();
        if count == 0 || count > 1 && !scenario.claim.guarantee.may_repeat() {
            return Err(Error::permanent(format!(
                "the bad message with `{marker}` became {count} dead letters instead of one"
            )));
        }
    }
    check_none(&letters)?;
    Ok(Outcome::Passed(format!(
        "{} among {} records",
        BAD_MESSAGES.len(),
        scenario.sent
    )))
}

fn rescaling(scenario: &mut Scenario<impl Fixture>) -> Result<Outcome> {
    scenario.job.is_keyed = true;
    let mut stopped_at = Vec::new();
    for parallelism in [1, 3] {
        scenario.job.parallelism = parallelism;
        let mut process = scenario.start()?;
        scenario.flow(&mut process, BATCH, 0)?;
        process.stop()?;

        // What the pipeline has read must survive a stop, whatever the guarantee.
        let reached = process.last_status()?.reached;
        stopped_at.push(reached);
        scenario.at_risk.push(reached..scenario.sent);
    }

    scenario.job.parallelism = 2;
    let process = scenario.start()?;
    finish_without_dead_letters(scenario, process)?;
    Ok(Outcome::Passed(format!(
        "stopped at {stopped_at:?} of {} records",
        scenario.sent
    )))
}

const UNKNOWN_OPTION: &str = "no_such_option";

fn unknown_option(scenario: &mut Scenario<impl Fixture>) -> Result<Outcome> {
    scenario.job.endpoint = with_unknown_option(&scenario.claim.endpoint);
    let process = try_to_start(scenario)?;
    match process.last_status()?.error {
        Some(error) if error.contains(UNKNOWN_OPTION) => {
            Ok(Outcome::Passed("refused by name".to_owned()))
        }
        Some(error) => Err(Error::permanent(format!(
            "the error does not name the option `{UNKNOWN_OPTION}`: {error}"
        ))),
        None => Err(Error::permanent(format!(
            "the option `{UNKNOWN_OPTION}` was not refused"
        ))),
    }
}

/// A system that wants no login may accept the wrong password. It must be hidden all the same.
fn password(scenario: &mut Scenario<impl Fixture>) -> Result<Outcome> {
    const WRONG_PASSWORD: &str = "wr0ng-Passw0rd";

    let Some(endpoint) = with_password(&scenario.claim.endpoint, WRONG_PASSWORD) else {
        return Ok(Outcome::NotApplicable("the endpoint names no server"));
    };
    for endpoint in [with_unknown_option(&endpoint), endpoint] {
        scenario.job.endpoint = endpoint;
        check_hidden(WRONG_PASSWORD, &try_to_start(scenario)?)?;
    }
    Ok(Outcome::Passed("shown nowhere".to_owned()))
}

fn with_unknown_option(endpoint: &str) -> String {
    let separator = if endpoint.contains('?') { '&' } else { '?' };
    format!("{endpoint}{separator}{UNKNOWN_OPTION}=1")
}

/// The endpoint with this password in place of any that it has, if it is that of a server.
fn with_password(endpoint: &str, password: &str) -> Option<String> {
    let parsed: Endpoint = endpoint.parse().ok()?;
    parsed.server().ok()?;

    let (scheme, rest) = endpoint.split_once("://")?;
    let address = rest.split('?').next()?;
    let (login, after_login) = match address.rfind('@') {
        Some(at) => (&rest[..at], &rest[at + 1..]),
        None => ("contract", rest),
    };
    let user = login.split(':').next()?;
    Some(format!("{scheme}://{user}:{password}@{after_login}"))
}

/// Starts a process, and waits until its pipeline runs, waits or has failed.
fn try_to_start(scenario: &Scenario<impl Fixture>) -> Result<PipelineProcess> {
    let mut process = scenario.spawn()?;
    let deadline = Deadline::new();
    loop {
        let status = process.last_status()?;
        if status.is_running || status.is_waiting || process.has_ended()? {
            return Ok(process);
        }
        deadline.pause("the pipeline runs or fails", &status)?;
    }
}

fn finish_without_dead_letters(
    scenario: &mut Scenario<impl Fixture>,
    process: PipelineProcess,
) -> Result {
    let letters = scenario.finish(process)?;
    // Where a fault may lose records, it may also cut one in two.
    let allowed = if scenario.claim.guarantee.may_lose() {
        scenario.at_risk.len()
    } else {
        0
    };
    check_none(letters.get(allowed..).unwrap_or_default())
}

fn check_none(letters: &[DeadLetter]) -> Result {
    match letters.first() {
        None => Ok(()),
        Some(first) => Err(Error::permanent(format!(
            "good input became {count} dead letters, such as {record}: {first}",
            count = letters.len(),
            record = first.record,
        ))),
    }
}
