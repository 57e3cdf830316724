//! Answers the queries on one link from below.

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use brine_proto::files::{Answer, FileInfo, Query};
use brine_proto::wire::Member;
use brine_quic::{Budget, Inquiry, Queries};
use brine_relay::LinkId;
use tokio::time::timeout;

use super::{Library, blocking};
use crate::hub::HubHandle;

const SIGN_OF_LIFE: Duration = Duration::from_millis(500);
const QUERY_PATIENCE: Duration = Duration::from_secs(60);
const READ_BYTES: u64 = 256 << 10;

enum Reply {
    Plain(Answer),
    /// With an offset and a length.
    File(PathBuf, u64, u64),
    /// With how many of them were fetched for it.
    Bundle(Vec<FileInfo>, usize),
}

/// The link's own limit on streams bounds the tasks.
pub async fn serve(library: Arc<Library>, hub: HubHandle, link: LinkId, queries: Queries, budget: Budget) {
    while let Some(inquiry) = queries.next().await {
        let answering = respond(library.clone(), hub.clone(), link, inquiry, budget.clone());
        tokio::spawn(async {
            answering.await.unwrap_or_else(|error| log::debug!("a query was cut short: {error:#}"))
        });
    }
}

async fn respond(
    library: Arc<Library>,
    hub: HubHandle,
    link: LinkId,
    mut inquiry: Inquiry,
    budget: Budget,
) -> Result<()> {
    let Some((query, _hold)) = timeout(QUERY_PATIENCE, inquiry.query(&budget)).await?? else { return Ok(()) };
    let work = async {
        Ok(match query {
            Query::Content { file, offset } => {
                Reply::File(library.serve_content(file).await?, offset, file.size.saturating_sub(offset))
            }
            Query::Bundle(files) => {
                let fetched = library.prefetch(files.clone()).await;
                Reply::Bundle(files, fetched)
            }
            Query::Deposits(all) => {
                Reply::Plain(Answer::Refused(library.take_deposits(&hub, link, all).await?))
            }
            Query::Mirror { site, known } => {
                let named = site.clone();
                ensure!(
                    hub.ask(move |hub| hub.is_syndic_over(link, &named)).await?,
                    "that site is not this peer's"
                );
                Reply::Plain(library.answer_mirror(site, known).await?)
            }
            Query::Pillar { ref member, .. }
            | Query::Upload { ref member, .. }
            | Query::Petition { ref member, .. } => {
                let named = member.clone();
                let member: Option<Member> = hub.ask(move |hub| hub.spoken_for(link, named)).await?;
                if member.is_none() {
                    bail!("that minion is not this peer's to speak for");
                }
                Reply::Plain(library.answer(query, member).await?)
            }
            query => Reply::Plain(library.answer(query, None).await?),
        })
    };
    tokio::pin!(work);
    let reply = loop {
        match timeout(SIGN_OF_LIFE, &mut work).await {
            Ok(done) => {
                break done.unwrap_or_else(|error| Reply::Plain(Answer::Failed(format!("{error:#}"))));
            }
            Err(_) => inquiry.answer(&Answer::Wait).await?,
        }
    };
    match reply {
        Reply::Plain(answer) => Ok(inquiry.answer(&answer).await?),
        Reply::File(path, offset, length) => send_file(&mut inquiry, path, offset, length).await,
        Reply::Bundle(files, fetched) => library.send_bundle(&mut inquiry, files, fetched).await,
    }
}

async fn send_file(inquiry: &mut Inquiry, path: PathBuf, offset: u64, length: u64) -> Result<()> {
    inquiry.answer(&Answer::Content).await?;
    let mut file = blocking(move || open_at(&path, offset)).await?.take(length);
    while file.limit() > 0 {
        let chunk;
        (file, chunk) = blocking(move || {
            let mut chunk = Vec::with_capacity(READ_BYTES.min(file.limit()) as usize);
            file.by_ref().take(READ_BYTES).read_to_end(&mut chunk)?;
            Ok((file, chunk))
        })
        .await?;
        if chunk.is_empty() {
            break;
        }
        inquiry.send(chunk.into()).await?;
    }
    Ok(())
}

/// A path in our own roots had no link in it at the scan, and one put there since could lead anywhere.
pub(super) fn open_at(path: &std::path::Path, offset: u64) -> Result<fs_err::File> {
    use fs_err::os::unix::fs::OpenOptionsExt;
    let mut file =
        fs_err::File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(file)
}
