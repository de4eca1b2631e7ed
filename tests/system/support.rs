//! Scratch folders, child processes, waiting, and seeded cases.

use std::{
    fmt::Debug,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::Value;
use tejo::Pipeline;

/// The password of every server. It has what a URL must escape, and is not escaped.
pub const PASSWORD: &str = "s3cret/@#word";

pub fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !done() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(ms(2));
    }
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

/// Compares long lists without printing them.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(got: &[T], want: &[T], case: impl Debug) {
    let first = got
        .iter()
        .zip(want)
        .position(|(got, want)| got != want)
        .unwrap_or(got.len().min(want.len()));
    let lengths = (got.len(), want.len());
    let differing = (got.get(first), want.get(first));
    assert!(
        got == want,
        "{case:?}: (got, wanted) lengths {lengths:?}, and at {first}: {differing:?}"
    );
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts.iter() {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// Runs `case` for each seed, with a pipeline of random parallelism and batch size. Some have their
/// state on disk.
pub fn for_seeds(count: u64, case: impl Fn(u64, &mut Rng, Pipeline)) {
    for seed in 0..count {
        let rng = &mut Rng::with_seed(seed);
        let pipeline = Pipeline::new("case")
            .parallelism(rng.usize(1..=5))
            .batch_size([1, 3, 17, 2048][rng.usize(..4)]);
        // So little memory sends each key to disk after each batch.
        let pipeline = if seed % 5 == 4 {
            pipeline.state_on_disk().state_memory(tejo::Size(1))
        } else {
            pipeline
        };
        case(seed, rng, pipeline.checkpoint_interval(ms(2)));
    }
}

/// A key, an event time, and a number that is unique in its stream.
pub type Event = (u8, i64, u32);

/// Events that begin before 1970, come in bursts, and are out of order by up to `disorder`.
pub fn events(rng: &mut Rng, disorder: i64) -> Vec<Event> {
    let mut clock = -rng.i64(0..300);
    let keys = rng.u8(1..=4);
    let event = |number| {
        clock += if rng.u8(..20) == 0 {
            rng.i64(0..80)
        } else {
            rng.i64(0..4)
        };
        (rng.u8(..keys), clock - rng.i64(0..=disorder), number)
    };
    (0..200).map(event).collect()
}

/// The events that are not late, and those that are.
pub fn on_time(events: &[Event], max_delay: i64) -> (Vec<Event>, Vec<Event>) {
    let mut newest = i64::MIN;
    events.iter().partition(|(_, time, _)| {
        newest = newest.max(*time);
        newest - time <= max_delay
    })
}

/// Written directly, because the test harness hides what a passing test prints.
fn say_not_run(need: &str) {
    let _ = writeln!(std::io::stderr(), "NOT RUN: a test needs {need}");
}

/// A test cannot run on this machine. Where the variable `CI` is set, that fails it.
#[track_caller]
pub fn not_run(need: &str) {
    assert!(
        std::env::var_os("CI").is_none_or(|value| value.is_empty()),
        "in CI every test must run, and this needs {need}"
    );
    say_not_run(need);
}

/// A folder of real data that stands beside the repository. Even CI may lack all of `../shared`,
/// but not a part of it.
pub fn outside_data(name: &str) -> Option<PathBuf> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    let path = shared.join("data").join(name);
    let need = format!("the data in ../shared/data/{name}");
    if !shared.is_dir() {
        say_not_run(&need);
    } else if !path.is_dir() {
        not_run(&need);
    }
    path.is_dir().then_some(path)
}

/// A folder that is deleted afterwards, in memory where the system has such a place.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(
            tempfile::tempdir_in("/dev/shm")
                .or_else(|_| tempfile::tempdir())
                .unwrap(),
        )
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        let mut file = fs::File::options()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap();
        file.write_all(contents.as_ref()).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Starts the program with what it prints going to the file `log`.
    pub fn spawn_logged(&self, arguments: &str) -> Program {
        Program::of(
            self.command(arguments)
                .stderr(fs::File::create(self.path("log")).unwrap()),
        )
    }

    #[track_caller]
    pub fn await_log(&self, part: &str) {
        wait_until(&format!("the log says {part:?}"), || {
            let log = self.text("log");
            log.contains(part) || log.lines().any(|line| line.starts_with("error: "))
        });
        assert_says(self.text("log"), &[part]);
    }

    /// A file's text, or that of a folder's visible files in order. What is missing is empty.
    pub fn text(&self, name: &str) -> String {
        let files = match self.path(name).is_dir() {
            true => self
                .names(name)
                .into_iter()
                .filter(|file| !file.starts_with('.'))
                .map(|file| self.path(name).join(file))
                .collect(),
            false => vec![self.path(name)],
        };
        files
            .iter()
            .map(|file| fs::read_to_string(file).unwrap_or_default())
            .collect()
    }

    pub fn json(&self, name: &str) -> Vec<Value> {
        self.text(name)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        sorted(
            fs::read_dir(self.path(folder))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name().into_string().unwrap()),
        )
    }

    /// The number of the latest checkpoint in the folder `state`, or 0.
    pub fn checkpoint(&self) -> u64 {
        self.names("state/checkpoints")
            .iter()
            .filter_map(|name| name.parse().ok())
            .max()
            .unwrap_or(0)
    }

    /// The program, run in this folder with arguments that are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tejo-under-test"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.root())
            .env("TMPDIR", self.root());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        keep_from_aws(&mut command);
        command
    }

    pub fn spawn(&self, arguments: &str) -> Program {
        Program::of(&mut self.command(arguments))
    }

    /// Runs the program, checks its status, and gives what it printed on both streams.
    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> String {
        self.spawn(arguments).finish(status)
    }
}

/// Replaces the user's own AWS settings with the keys of the tests' S3 server, and an endpoint that
/// leads nowhere.
pub fn keep_from_aws(command: &mut Command) {
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_"))
    {
        command.env_remove(name);
    }
    command.envs([
        ("AWS_ACCESS_KEY_ID", "tejo"),
        ("AWS_SECRET_ACCESS_KEY", PASSWORD),
    ]);
    command.envs(
        ["AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"].map(|name| (name, "http://127.0.0.1:0")),
    );
}

/// A child that is killed if the test ends first.
pub struct Program(Option<Child>);

impl Program {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child().try_wait().unwrap().is_some()
    }

    pub fn signal(&mut self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.child().id())])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Stops it in good order.
    #[track_caller]
    pub fn stop(mut self) -> String {
        self.signal("TERM");
        self.finish(0)
    }

    /// A program that never ends is killed, so that its test fails and does not hang.
    pub fn output(mut self) -> Output {
        let child = self.0.take().unwrap();
        let kill = format!("kill -KILL {}", child.id());
        let (_waiting, ended) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            if ended.recv_timeout(Duration::from_secs(300)) == Err(RecvTimeoutError::Timeout) {
                let _ = Command::new("sh").args(["-c", &kill]).status();
            }
        });
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn finish(self, status: i32) -> String {
        let output = self.output();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{printed}");
        printed
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Input for `parity`.
pub fn numbers(range: std::ops::Range<u64>) -> String {
    range
        .map(|number| format!("{{\"NUMBER\":\"{number}\"}}\n"))
        .collect()
}

/// What `parity` writes on one side.
pub fn parity_side(range: std::ops::Range<u64>, side: u64) -> String {
    range
        .filter(|number| number % 2 == side)
        .map(|number| format!("{{\"number\":{number}}}\n"))
        .collect()
}
