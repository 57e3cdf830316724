//! Answers the queries on one link from below.

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use brine_proto::files::{Answer, Query};
use brine_proto::wire::Member;
use brine_quic::{Budget, Inquiry, Queries};
use brine_relay::LinkId;
use tokio::time::timeout;

use super::{Library, blocking};
use crate::hub::HubHandle;

const SIGN_OF_LIFE: Duration = Duration::from_millis(500);
const QUERY_PATIENCE: Duration = Duration::from_secs(60);
const READ_BYTES: u64 = 256 << 10;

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
        match query {
            Query::Content { file, offset } => Ok((
                Answer::Content,
                Some((library.content(file).await?, offset, file.size.saturating_sub(offset))),
            )),
            Query::Pillar { ref member, .. } => {
                let named = member.clone();
                let member: Option<Member> = hub.ask(move |hub| hub.pillar_owner(link, named)).await?;
                if member.is_none() {
                    bail!("that pillar is not this peer's to ask for");
                }
                Ok((library.answer(query, member).await?, None))
            }
            query => Ok((library.answer(query, None).await?, None)),
        }
    };
    tokio::pin!(work);
    let (answer, body) = loop {
        match timeout(SIGN_OF_LIFE, &mut work).await {
            Ok(done) => break done.unwrap_or_else(|error| (Answer::Failed(format!("{error:#}")), None)),
            Err(_) => inquiry.answer(&Answer::Wait).await?,
        }
    };
    inquiry.answer(&answer).await?;
    match body {
        Some((path, offset, length)) => send_file(&mut inquiry, path, offset, length).await,
        None => Ok(()),
    }
}

async fn send_file(inquiry: &mut Inquiry, path: PathBuf, offset: u64, length: u64) -> Result<()> {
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
