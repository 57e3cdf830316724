//! Keeps returns within their size and depth.

use brine_proto::Return;
use brine_value::{MAX_DEPTH, Value};

/// How far a packed return may exceed `max_output_bytes`, for its structure and the marks of its cuts.
pub const MAX_OVERHEAD_BYTES: usize = 64 << 10;

/// Room for one mark, and for the header of the string that it ends.
const MARK_BYTES: usize = 256;

/// Ends a text that lacks the rest of its `total_bytes`.
pub fn mark_cut(text: &mut String, total_bytes: usize) {
    text.push_str(&format!(
        "\n[output cut: it had {total_bytes} bytes, more than this minion's max_output_bytes allows]"
    ));
}

/// Packs a value into `max_bytes`. One that is too large is cut as text, and fails unless it was text.
pub fn pack(value: &Value, retcode: i32, max_bytes: usize) -> Return {
    let failure = if retcode == 0 { 1 } else { retcode };
    if depth(value) >= MAX_DEPTH {
        return Return::new(
            &format!("ERROR: the return nests {MAX_DEPTH} or more levels deep").into(),
            failure,
        );
    }
    let whole = Return::new(value, retcode);
    if whole.data.len() <= max_bytes {
        return whole;
    }
    let mut text = value.to_string();
    let total_bytes = text.len();
    text.truncate(text.floor_char_boundary(max_bytes.saturating_sub(MARK_BYTES)));
    mark_cut(&mut text, total_bytes);
    Return::new(&text.into(), if value.as_str().is_some() { retcode } else { failure })
}

/// How many containers enclose the innermost value.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::List(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Map(map) => 1 + map.iter().map(|(key, value)| depth(key).max(depth(value))).max().unwrap_or(0),
        _ => 0,
    }
}
