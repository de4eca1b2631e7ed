//! Adds a window operator to the graph: checks its settings, and chooses its keyed logic.

use std::sync::Arc;

use tejo_core::{
    Data, Error, Key, Result, Span, Stream,
    engine::{OperatorSpec, Setup, whole_millis},
};

use super::{
    clock::WindowClock,
    count::CountWindows,
    emitter::{FunctionEmitter, WindowFunctions},
    session::SessionWindows,
    sliding::SlidingWindows,
    spec::WindowAssigner,
    stream::WindowedStream,
    windowed::Windowed,
};
use crate::keyed::{Aggregate, TimeDomain};

/// A window operator's settings, once they have been checked.
struct CheckedSettings {
    assigner: WindowAssigner,
    /// The allowed lateness, in milliseconds.
    lateness: i64,
}

impl CheckedSettings {
    /// Stands in for invalid settings, so that building can go on. The pipeline will not start.
    const PLACEHOLDER: Self = Self {
        assigner: WindowAssigner::Session { gap: 1 },
        lateness: 0,
    };
}

/// Warns if the window gets fewer late records than it allows. A step with state cannot take them
/// for this window without changing what it gives to the others.
fn warn_of_unmet_lateness(id: &str, lateness: i64, setup: &Setup) {
    if setup.watermark_lag() < lateness && setup.is_first_local_instance() {
        tracing::warn!(
            "window `{id}` allows {asked} of lateness and gets {given}, because a step with state \
             before it is a stricter window or leads to a stricter step; give it a branch of its \
             own from `event_time` on",
            asked = Span::millis(lateness as u64),
            given = Span::millis(setup.watermark_lag() as u64)
        );
    }
}

impl<K: Key, T: Data> WindowedStream<K, T> {
    /// Adds the operator. `results` turns each window's aggregated value into what is emitted.
    pub(crate) fn add_operator<A: Aggregate<T>, I: IntoIterator<Item: Data> + 'static>(
        self,
        kind: &'static str,
        id: &str,
        aggregate: A,
        results: impl Fn(Windowed<K, A::Output>) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.window.warn_of_overlap(id);
        let settings = self.keyed.graph.check(self.checked_settings(id));
        let settings = settings.unwrap_or(CheckedSettings::PLACEHOLDER);
        let spec = OperatorSpec::new(kind).id(id).state::<A::State>("state");
        let spec = self.with_settings(spec, &settings);

        let functions = Arc::new(WindowFunctions { aggregate, results });
        let emitter = move |setup: &Setup| FunctionEmitter::new(functions.clone(), setup.output(0));

        let domain = self.domain;
        let lateness = settings.lateness;
        let window_id = id.to_owned();
        let clock = move |setup: &Setup| {
            warn_of_unmet_lateness(&window_id, lateness, setup);
            let lead = if lateness > 0 {
                setup.watermark_lag()
            } else {
                0
            };
            WindowClock::new(domain, lead)
        };

        match settings.assigner {
            WindowAssigner::Time(grid) => self.keyed.transform(spec, move |setup| {
                Ok(SlidingWindows {
                    grid: grid.clone(),
                    clock: clock(setup),
                    emitter: emitter(setup),
                })
            }),
            WindowAssigner::Session { gap } => self.keyed.transform(spec, move |setup| {
                Ok(SessionWindows {
                    gap,
                    clock: clock(setup),
                    emitter: emitter(setup),
                })
            }),
            WindowAssigner::Count(grid) => self.keyed.transform(spec, move |setup| {
                Ok(CountWindows {
                    grid: grid.clone(),
                    emitter: emitter(setup),
                })
            }),
        }
    }

    fn checked_settings(&self, id: &str) -> Result<CheckedSettings> {
        let assigner = self.window.assigner(id)?;

        let is_by_event_time =
            self.domain == TimeDomain::Event && !matches!(assigner, WindowAssigner::Count(_));
        if !self.lateness.is_zero() && !is_by_event_time {
            return Err(Error::usage(format!(
                "operator `{id}` allows {lateness} of lateness, but only windows by event time \
                 have late records; remove it",
                lateness = Span(self.lateness)
            )));
        }

        let subject = format!("the allowed lateness of operator `{id}`");
        let lateness = whole_millis(&subject, self.lateness)?;
        Ok(CheckedSettings { assigner, lateness })
    }

    /// Adds the settings to `spec`. Checkpoints record them, so their texts must not change.
    fn with_settings(&self, spec: OperatorSpec, settings: &CheckedSettings) -> OperatorSpec {
        let spec = spec
            .setting("window", &self.window)
            .allowed_lateness(settings.lateness);
        let spec = match (&settings.assigner, self.domain) {
            (WindowAssigner::Count(_), _) => spec,
            (_, TimeDomain::Event) => spec.needs_event_time().setting("time", "event"),
            (_, TimeDomain::Processing) => spec.drops_event_time().setting("time", "processing"),
        };
        if self.is_global {
            spec.one_by_default()
        } else {
            spec
        }
    }
}
