//! `salt-api`. The relay serves HTTP itself, so this only keeps a unit or a script that starts both content.

use std::process::ExitCode;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};

use super::Options;
use super::process::{Detached, PidFile};
use super::supervisor::Supervisor;
use crate::logging;

/// Waits for SIGTERM or SIGINT. Call it before the process has any other thread.
pub fn stand_by(options: Options) -> Result<ExitCode> {
    // SAFETY: the process has no other thread yet.
    let supervisor = unsafe { Supervisor::take_from_environment() }?;
    let config = options.load()?;
    let no_block =
        || format!("{} has no `rest_cherrypy` block in a relay's `master` file", config.dir.display());
    let address = config.http.as_ref().with_context(no_block)?.listen;
    (options.front.check)(&config)?;
    if options.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    let pid_file = options.pid_file.as_ref().map(std::path::absolute).transpose()?;
    let detached = options.daemon.then(Detached::fork).transpose()?;
    let _pid_file = pid_file.as_deref().map(PidFile::write).transpose()?;
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    signals.thread_block()?;
    let notice =
        format!("{} itself serves the API on {address} while it runs; salt-api is not needed", config.id);
    logging::start(&config.log_level, None, None)?;
    log::warn!("{notice}");
    detached.map(Detached::report_ready).transpose()?;
    supervisor.ready(&notice);
    while signals.wait()? == Signal::SIGHUP {}
    Ok(ExitCode::SUCCESS)
}
