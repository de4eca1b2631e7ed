//! The methods by which a changed program takes over saved state.

use std::path::PathBuf;

use super::{pipeline::Pipeline, stream::Stream};
use crate::{
    base::{Error, check_name},
    data::Data,
    plan::{Migration, Rename},
};

impl<T: Data> Stream<T> {
    /// Converts what the step that makes this stream has saved as `Old`, when a pipeline resumes.
    ///
    /// `Old` and `New` are the step's state, a window's accumulator, a record that a join holds, or
    /// a struct or an enum inside one of these. The function is applied only if the checkpoint has
    /// the fields of `Old`, so the call can stay in the program. Several calls may lead from
    /// version to version. The function may be called more than once for a value, and if it panics
    /// the start is refused.
    ///
    /// A change that serde can read, such as a new field with a default, needs no migration.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
    /// struct Spent {
    ///     cents: u64,
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let spent = pipeline
    ///     .source("payments", items([('a', 250_u64)]))
    ///     .key_by(|(user, _)| *user)
    ///     .fold("spent", Spent::default(), |spent, (_, cents)| spent.cents += cents)
    ///     // The first version kept a number of whole euros.
    ///     .migrate_from(|euros: u32| Spent { cents: u64::from(euros) * 100 });
    /// # spent.discard("out");
    /// # pipeline.run()?;
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn migrate_from<Old: Data, New: Data>(
        self,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        let migration = Migration::new(convert);
        self.configure(|operator| operator.spec.migrations.push(migration.clone()))
    }
}

impl Pipeline {
    /// Gives the state that is saved under the id `old` to the operator, source or sink `new`.
    ///
    /// It acts only while the checkpoint has state under `old` and none under `new`, so the call
    /// can stay in the program. Several calls act in their order.
    pub fn rename_state(&self, old: &str, new: &str) {
        let mut graph = self.graph.lock();
        for id in [old, new] {
            if let Err(mistake) = check_name("an operator's id", id) {
                graph.refuse(mistake);
            }
        }
        graph.settings.rename_state.push(Rename {
            old: old.to_owned(),
            new: new.to_owned(),
        });
    }

    /// Has the step with this id begin with the state in a file of JSON Lines, as
    /// `tejo state --export` writes it. The file is read only while the step has no saved state.
    pub fn load_state(&self, id: &str, file: impl Into<PathBuf>) {
        let mut graph = self.graph.lock();
        let file = match &graph.settings.sandbox {
            Some(sandbox) => sandbox.resolve(&file.into()),
            None => Ok(file.into()),
        };
        match file {
            Ok(_) if graph.settings.load_state.contains_key(id) => graph.refuse(Error::usage(
                format!("there are two files of state for `{id}`; join them into one"),
            )),
            Ok(file) => {
                graph.settings.load_state.insert(id.to_owned(), file);
            }
            Err(outside) => graph.refuse(outside),
        }
    }
}
