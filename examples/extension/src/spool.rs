//! `spool://DIR`: a folder with a file for each batch of records, named `0`, `1` and so on.

use std::path::{Path, PathBuf};

use tejo::{Error, Outbox, Result, Source, SourceStatus, Span, connector::*};
use tokio::{fs, time::sleep};

pub struct Spool;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    /// How often to look for the next batch. The default is one second.
    poll: Option<Span>,
}

impl Connector for Spool {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo::new("spool", "A folder with a file for each batch.")
            .scheme(Scheme::path("spool"))
            .options::<Options>("A source")
    }

    fn source(&self, request: &mut Request) -> Result<AnySource> {
        let folder = request.endpoint().path().expect("a path scheme").to_owned();
        let options = request.options()?;
        Ok(AnySource::of_bytes(|cx| {
            Ok(Reader {
                folder,
                options,
                chunker: cx.chunker(),
                next: 0,
            })
        }))
    }

    fn sink(&self, request: &mut Request) -> Result<AnySink> {
        let folder = request.endpoint().path().expect("a path scheme").to_owned();
        let write = async move |number, batch: &[u8]| publish(&folder, number, batch).await;
        Ok(AnySink::of_batches(write))
    }
}

/// A batch appears whole. After a crash it may come again, and then replaces itself.
async fn publish(folder: &Path, number: u64, batch: &[u8]) -> Result {
    let path = folder.join(number.to_string());
    if fs::read(&path).await.is_ok_and(|old| old != batch) {
        return Err(Error::usage("the spool is another run's; use an empty one"));
    }
    let draft = folder.join("draft");
    fs::write(&draft, batch).await?;
    fs::File::open(&draft).await?.sync_all().await?;
    fs::rename(draft, path).await?;
    Ok(fs::File::open(folder).await?.sync_all().await?)
}

struct Reader {
    folder: PathBuf,
    options: Options,
    chunker: Chunker,
    next: u64,
}

impl Source for Reader {
    type Record = Chunk;
    type Position = u64;

    async fn open(&mut self, resume: Option<u64>) -> Result {
        self.next = resume.unwrap_or(0);
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let path = self.folder.join(self.next.to_string());
        while !fs::try_exists(&path).await? {
            sleep(self.options.poll.unwrap_or(Span::secs(1)).0).await;
        }
        self.chunker.push(&fs::read(path).await?, out)?;
        self.chunker.finish(out)?;
        self.next += 1;
        Ok(SourceStatus::More)
    }

    fn position(&self) -> u64 {
        self.next
    }
}
