//! The same files and pillar for stock minions, which ask about one file at a time.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brine_classic::{Found, Wanted};
use brine_proto::wire::Member;
use tokio::time::Instant;

use super::serving::open_at;
use super::{Library, blocking, lock};

/// A list of files serves this long, unless a job is published or a minion asks for pillar, as each run does.
const RUN: Duration = Duration::from_secs(5);
const CHUNK_BYTES: u64 = 512 << 10;

impl Library {
    pub fn stock_run_may_begin(&self) {
        *lock(&self.stock_run_at) = Instant::now();
    }

    pub async fn answer_stock(self: Arc<Self>, member: Member, wanted: Wanted) -> Result<Found> {
        let since =
            Instant::now().checked_sub(RUN).max(Some(*lock(&self.stock_run_at))).unwrap_or_else(Instant::now);
        Ok(match wanted {
            Wanted::Overview => Found::Overview(self.overview(since).await?.0),
            Wanted::Names { saltenv } => {
                Found::Names(self.catalogue(&saltenv, since).await?.0.catalogue.names.clone())
            }
            Wanted::File { saltenv, path, offset } => {
                let (shelf, _) = self.catalogue(&saltenv, since).await?;
                let Some(&file) = shelf.catalogue.infos.get(&path) else {
                    anyhow::ensure!(
                        !shelf.catalogue.names.files.contains(&path),
                        "{path:?} cannot be read at the master"
                    );
                    return Ok(Found::File(None));
                };
                let mut chunk = Vec::new();
                if let Some(offset) = offset.filter(|offset| *offset < file.size) {
                    // A file counts once, however many chunks it has.
                    let place =
                        if offset == 0 { self.serve_content(file).await } else { self.content(file).await };
                    let place = place.map_err(|error| error.context(format!("cannot get {path:?}")))?;
                    let read = move || {
                        Ok(open_at(&place, offset)?
                            .take(CHUNK_BYTES)
                            .read_to_end(&mut chunk)
                            .map(|_| chunk)?)
                    };
                    chunk = blocking(read).await?;
                }
                Found::File(Some((file, chunk)))
            }
            Wanted::Upload(piece) => self.upload(Some(member), piece).await.map(|()| Found::Nothing)?,
            Wanted::Petition(petition) => Found::Value(self.stock_petition(member, petition).await?),
            Wanted::Returns { jid } => Found::Value(self.collect_returns(&member, &jid)),
            Wanted::Pillar(request) => {
                self.stock_run_may_begin();
                let (id, (pillar, age)) = (member.id.clone(), self.pillar(Some(member), request).await?);
                age.inspect(|age| {
                    log::warn!("{id} gets pillar that is {} s old: the master is out of reach", age.as_secs())
                });
                Found::Pillar(pillar)
            }
        })
    }
}
