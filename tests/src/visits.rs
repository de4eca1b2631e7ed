//! An app that keeps a map and a list for each key.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Result, cli::App, prelude::*};

/// Counts each user's views of each page.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Visits {
    /// Records with a `user` and a `page`.
    r#in: Endpoint,
    out: Endpoint,
}

#[derive(Serialize, Deserialize)]
struct Visit {
    user: u32,
    page: u32,
}

#[derive(Serialize, Deserialize)]
struct Row {
    user: u32,
    /// The user's views of this page.
    views: u32,
    /// The number of pages that the user has seen.
    pages: usize,
}

const VIEWS: MapState<u32, u32> = MapState::new("views");
const RECENT: ListState<u32> = ListState::new("recent");

struct CountViews;

impl Process<u32, Visit> for CountViews {
    type State = ();
    type Output = Row;

    fn on_record(&self, visit: Visit, cx: &mut ProcessContext<'_, u32, (), Row>) {
        let recent = cx.list(RECENT);
        recent.push(&visit.page);
        if recent.len() > 2 {
            recent.pop_front();
        }

        let views = cx.map(VIEWS);
        cx.emit(Row {
            user: visit.user,
            views: views.update(&visit.page, |views| *views += 1),
            pages: views.len(),
        });
    }
}

impl App for Visits {
    const NAME: &str = "visits";

    fn build(self, pipeline: &Pipeline) -> Result {
        pipeline
            .source("in", read::<Visit>(self.r#in)?)
            .key_by(|visit| visit.user)
            .with_map(VIEWS)
            .with_list(RECENT)
            .process("visits", CountViews)
            .expose_state()
            .sink("out", write(self.out)?);
        Ok(())
    }
}
