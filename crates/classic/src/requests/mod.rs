//! One connection to the request port. A minion opens many, so nothing is tied to it.

mod commands;
mod events;
mod files;
pub mod parse;
mod petitions;
mod returns;
mod session;
mod sign_in;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use brine_value::{Map, msgpack};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::sync::Semaphore;

use self::parse::Envelope;
pub(crate) use self::session::Account;
use crate::pace::Pace;
use crate::server::Shared;
use crate::subscribers::READ_BUFFER_BYTES;
use crate::visitors::{SHARE_KIB, Visitor};
use crate::zmtp::{self, Header, MAX_SMALL_FRAME_BYTES};

/// Anyone may send this much. A larger request waits for room in a budget.
const SMALL_REQUEST_BYTES: u64 = 16 << 10;
/// What a request may add to the largest return.
const REQUEST_SLACK_BYTES: u64 = 1 << 20;
const BUDGET_KIB: u32 = 1 << 20;
const STRANGERS_BUDGET_KIB: u32 = 64 << 10;
/// For a whole request, with a millisecond more for each KiB. By then its minion has given up.
const REQUEST_PATIENCE: Duration = Duration::from_secs(60);
/// The empty frame, and the routing ids of proxies.
const MAX_FRONT_FRAMES: usize = 4;

/// Large requests that are being read or handled. Who sent one is known only once all of it is here.
pub(crate) struct Budgets {
    proven_addresses: Semaphore,
    strangers: Semaphore,
    /// Of keys that are not accepted.
    applications: Pace,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            proven_addresses: Semaphore::new(BUDGET_KIB as usize),
            strangers: Semaphore::new(STRANGERS_BUDGET_KIB as usize),
            applications: Pace::default(),
        }
    }
}

type Input<'a> = BufReader<ReadHalf<'a>>;

pub(crate) async fn serve(
    shared: Arc<Shared>,
    mut stream: TcpStream,
    visitor: Arc<Visitor>,
) -> io::Result<()> {
    let (input, mut output) = stream.split();
    let mut input = BufReader::with_capacity(READ_BUFFER_BYTES, input);
    Box::pin(zmtp::handshake(&mut input, &mut output, "ROUTER", &["REQ", "DEALER"])).await?;
    loop {
        let header = Header::read(&mut input).await?;
        // Boxed, so that an idle connection does not hold the state of a request.
        let reply = Box::pin(exchange(&shared, &mut input, header, &visitor)).await?;
        output.write_all(&reply).await?;
    }
}

async fn exchange(
    shared: &Arc<Shared>,
    input: &mut Input<'_>,
    mut header: Header,
    visitor: &Visitor,
) -> io::Result<Vec<u8>> {
    let address = visitor.address;
    if header.is_command() {
        return Ok(zmtp::pong(&header.body(input, MAX_SMALL_FRAME_BYTES).await?).unwrap_or_default());
    }
    let mut front = Vec::new();
    while header.has_more() {
        if front.len() == MAX_FRONT_FRAMES {
            return Err(zmtp::violation("its request has too many frames"));
        }
        front.push(header.body(input, MAX_SMALL_FRAME_BYTES).await?);
        header = tokio::time::timeout(zmtp::PATIENCE, Header::read(input)).await??;
    }
    let (max_bytes, is_proven) = {
        let state = shared.state();
        let least = if state.syndic_addresses.contains(&address) { u64::from(BUDGET_KIB) << 10 } else { 0 };
        (
            least.max(state.settings.max_return_bytes as u64 + REQUEST_SLACK_BYTES),
            state.proven.contains(&address),
        )
    };
    if header.length > max_bytes {
        let length = header.length;
        return Err(zmtp::violation(format!(
            "it sent {length} bytes; for such returns, raise max_output_bytes"
        )));
    }
    let (budget, most) = match is_proven {
        true => (&shared.budgets.proven_addresses, BUDGET_KIB),
        false => (&shared.budgets.strangers, STRANGERS_BUDGET_KIB),
    };
    let kibibytes = (header.length >> 10) as u32;
    let _room = match header.length > SMALL_REQUEST_BYTES {
        true => Some((
            visitor.share.acquire_many(kibibytes.min(SHARE_KIB)).await,
            budget.acquire_many(kibibytes.min(most)).await,
        )),
        false => None,
    };
    let patience = REQUEST_PATIENCE + Duration::from_millis(kibibytes.into());
    let request = tokio::time::timeout(patience, header.body(input, max_bytes)).await??;
    let reply = match Envelope::parse(&request) {
        // The minion gives up after five seconds, and then the work would be wasted.
        Ok(Envelope::SignIn(load)) => tokio::select! {
            biased;
            reply = sign_in::answer(shared, &load, address) => reply,
            () = hung_up(input) => return Err(io::ErrorKind::ConnectionAborted.into()),
        },
        Ok(Envelope::Clear) => Ok(msgpack::pack(&Map::new())),
        Ok(Envelope::Sealed(sealed)) => session::answer(shared, sealed, address).await,
        Err(reason) => {
            shared.complain(format_args!("refused a request from {address}: {reason}"));
            Ok(bad_load())
        }
    };
    // With no answer, the minion sends its request again.
    let reply = reply.inspect_err(|error| log::debug!("no answer for {address}: {error:#}"));
    Ok(zmtp::message(&front, &reply.map_err(io::Error::other)?))
}

/// Makes a minion sign in again, and repeat its request.
fn bad_load() -> Vec<u8> {
    msgpack::pack(&"bad load")
}

async fn hung_up(input: &mut Input<'_>) {
    if input.fill_buf().await.is_ok_and(|ahead| !ahead.is_empty()) {
        std::future::pending().await
    }
}
