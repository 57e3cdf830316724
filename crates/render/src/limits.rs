//! The bounds on what a template may use. Reaching one is an error.

use std::cell::Cell;

use crate::error::{Error, Kind, Result};

/// Of any string, and of a template's output.
pub const MAX_TEXT_BYTES: usize = 64 << 20;
/// Of any list, and of all that one value holds when it is copied, compared or printed.
pub const MAX_ITEMS: usize = 4_000_000;
/// For each file. A step is an expression, a turn of a loop, a new item or [`BYTES_PER_STEP`] of new text.
pub const MAX_STEPS: usize = 30_000_000;
pub const BYTES_PER_STEP: usize = 32;
/// Macros, imports and renders within one another. Python's stack gives out at about this depth.
pub const MAX_CALL_DEPTH: usize = 200;
/// It leaves room in 8 MiB for the caller, the parser and the host's functions.
pub const MAX_STACK_BYTES: usize = 4 << 20;
/// The same as in Jinja's sandbox.
pub const MAX_RANGE: usize = 100_000;

pub fn exceeded(message: impl Into<String>) -> Error {
    Error::new(Kind::Limit, message)
}

pub fn check_text(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(exceeded(format!("text is longer than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    Ok(())
}

pub fn check_items(items: usize) -> Result<()> {
    if items > MAX_ITEMS {
        return Err(exceeded(format!("a value holds more than {MAX_ITEMS} items")));
    }
    Ok(())
}

pub fn push(out: &mut String, text: &str) -> Result<()> {
    check_text(out.len() + text.len()).map(|()| out.push_str(text))
}

/// Nothing for a negative count.
pub fn repeat(text: &str, count: i128) -> Result<String> {
    let count = to_count(count);
    check_text(text.len().saturating_mul(count)).map(|()| text.repeat(count))
}

pub fn to_count(number: i128) -> usize {
    usize::try_from(number.max(0)).unwrap_or(usize::MAX)
}

/// One pass through a value, which may hold itself, or hold the same part any number of times.
#[derive(Default)]
pub struct Walk {
    depth: usize,
    items: usize,
    text_bytes: usize,
}

impl Walk {
    pub fn enter<T>(&mut self, items: usize, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == brine_value::MAX_DEPTH {
            return Err(exceeded(format!(
                "a value holds itself, or is nested more than {} deep",
                self.depth
            )));
        }
        self.items += items;
        check_items(self.items)?;
        self.depth += 1;
        let result = visit(self);
        self.depth -= 1;
        result
    }

    pub fn copy_text(&mut self, bytes: usize) -> Result<()> {
        self.text_bytes += bytes;
        check_text(self.text_bytes)
    }
}

/// What the file being rendered has used so far, with the files that it renders in turn.
#[derive(Default)]
pub struct Budget {
    steps: Cell<usize>,
    call_depth: Cell<usize>,
    stack_base: Cell<usize>,
}

impl Budget {
    pub fn spend(&self, steps: usize) -> Result<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS {
            let error = exceeded(format!("rendering takes more than {MAX_STEPS} steps"));
            return Err(error.hint("look for a loop that never ends"));
        }
        if self.stack_base.get().abs_diff(stack_position()) > MAX_STACK_BYTES {
            return Err(too_deep());
        }
        Ok(())
    }

    /// Runs a macro, an import or a whole file.
    pub fn nested<T>(&self, run: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.call_depth.get();
        if depth == 0 {
            self.steps.set(0);
            self.stack_base.set(stack_position());
        } else if depth == MAX_CALL_DEPTH {
            return Err(too_deep());
        }
        self.call_depth.set(depth + 1);
        let result = run();
        self.call_depth.set(depth);
        result
    }
}

fn too_deep() -> Error {
    exceeded("maximum recursion depth exceeded")
        .hint("look for a macro or an import that leads back to itself")
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}
