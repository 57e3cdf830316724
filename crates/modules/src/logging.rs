//! `log`: lets a template write to the minion's log.

use brine_value::Value;
use log::Level;

use crate::error::Result;
use crate::function::{Context, functions};

functions!(
    /// Logs a message at the level debug.
    ///
    /// CLI Example: `salt '*' log.debug 'no role is set'`
    #[function("log.debug", Reads)]
    fn debug(_: &mut Context, message: Value) -> Result<bool> {
        write(Level::Debug, &message)
    }

    /// Logs a message at the level info.
    ///
    /// CLI Example: `salt '*' log.info 'no role is set'`
    #[function("log.info", Reads)]
    fn info(_: &mut Context, message: Value) -> Result<bool> {
        write(Level::Info, &message)
    }

    /// Logs a message at the level warning.
    ///
    /// CLI Example: `salt '*' log.warning 'no role is set'`
    #[function("log.warning", Reads)]
    fn warning(_: &mut Context, message: Value) -> Result<bool> {
        write(Level::Warn, &message)
    }

    /// Logs a message at the level error.
    ///
    /// CLI Example: `salt '*' log.error 'no role is set'`
    #[function("log.error", Reads)]
    fn error(_: &mut Context, message: Value) -> Result<bool> {
        write(Level::Error, &message)
    }

    /// Logs a message at the level error.
    ///
    /// CLI Example: `salt '*' log.critical 'no role is set'`
    #[function("log.critical", Reads)]
    fn critical(_: &mut Context, message: Value) -> Result<bool> {
        write(Level::Error, &message)
    }

    /// Logs a message at the level error.
    ///
    /// CLI Example: `salt '*' log.exception 'no role is set'`
    #[function("log.exception", Reads)]
    fn exception(_: &mut Context, message: Value) -> Result<bool> {
        write(Level::Error, &message)
    }
);

fn write(level: Level, message: &Value) -> Result<bool> {
    log::log!(level, "{message}");
    Ok(true)
}
