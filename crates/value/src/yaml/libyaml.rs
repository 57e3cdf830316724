//! A safe face for libyaml's parser: the only `unsafe` code in this crate.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use super::error::{Error, Position};

pub struct Event {
    pub kind: Kind,
    pub at: Position,
    pub anchor: Option<String>,
    pub tag: Option<String>,
}

pub enum Kind {
    DocumentStart,
    StreamEnd,
    Alias(String),
    /// A plain scalar is one whose type follows from its text.
    Scalar {
        text: String,
        plain: bool,
    },
    SequenceStart,
    MappingStart,
    /// Ends a sequence or a mapping.
    End,
}

pub struct Parser<'a> {
    /// Owned. Not a `Box`, because libyaml keeps a pointer to it inside it.
    raw: *mut unsafe_libyaml::yaml_parser_t,
    source: &'a str,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str) -> Self {
        let raw = Box::into_raw(Box::<unsafe_libyaml::yaml_parser_t>::new_uninit()).cast();
        // SAFETY: `raw` has room for a parser and never moves, and `source` outlives it.
        unsafe {
            assert!(unsafe_libyaml::yaml_parser_initialize(raw).ok, "initialising only allocates");
            unsafe_libyaml::yaml_parser_set_input_string(raw, source.as_ptr(), source.len() as u64);
        }
        Self { raw, source }
    }

    pub fn next(&mut self) -> Result<Event, Error> {
        loop {
            let mut raw_event = MaybeUninit::uninit();
            // SAFETY: the parser is initialised. On success so is the event, which is copied, then freed once.
            let event = unsafe {
                if !unsafe_libyaml::yaml_parser_parse(self.raw, raw_event.as_mut_ptr()).ok {
                    return Err(self.error());
                }
                let event = copy_event(raw_event.assume_init_ref());
                unsafe_libyaml::yaml_event_delete(raw_event.as_mut_ptr());
                event
            };
            if let Some(event) = event {
                return Ok(event);
            }
        }
    }

    fn error(&self) -> Error {
        // SAFETY: the parser is initialised, and its messages are null or static C strings.
        let (parser, problem, context) = unsafe {
            let parser = &*self.raw;
            (parser, copy_text(parser.problem.cast()), copy_text(parser.context.cast()))
        };
        let problem = problem.unwrap_or_else(|| "invalid YAML".into());
        if parser.error == unsafe_libyaml::YAML_READER_ERROR {
            // The reader runs ahead of the scanner, and knows only the offset.
            let offset = self.source.floor_char_boundary(parser.problem_offset as usize);
            let lines_before = self.source[..offset].split('\n');
            let column = lines_before.clone().next_back().map_or(0, |line| line.chars().count()) + 1;
            let at = Position { line: lines_before.count(), column };
            return at.error(format!("{problem} (found U+{:04X})", parser.problem_value));
        }
        let message = match context {
            Some(context) => format!("{problem} {context} from line {}", position(parser.context_mark).line),
            None => problem,
        };
        position(parser.problem_mark).error(message).with_hint(self.source)
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` is the initialised parser that `new` boxed, and is not used again.
        unsafe {
            unsafe_libyaml::yaml_parser_delete(self.raw);
            drop(Box::from_raw(self.raw));
        }
    }
}

fn position(mark: unsafe_libyaml::yaml_mark_t) -> Position {
    Position { line: mark.line as usize + 1, column: mark.column as usize + 1 }
}

/// `None` for an event that says nothing we need.
///
/// # Safety
/// `event` comes from `yaml_parser_parse` and has not been deleted.
unsafe fn copy_event(event: &unsafe_libyaml::yaml_event_t) -> Option<Event> {
    let at = position(event.start_mark);
    let bare = |kind| Event { kind, at, anchor: None, tag: None };
    // SAFETY: `type_` says which field of the union is set, and the event owns the strings it points to.
    unsafe {
        let node = |kind, anchor: *mut u8, tag: *mut u8| Event {
            kind,
            at,
            anchor: copy_text(anchor),
            tag: copy_text(tag),
        };
        let data = &event.data;
        Some(match event.type_ {
            unsafe_libyaml::YAML_STREAM_START_EVENT | unsafe_libyaml::YAML_DOCUMENT_END_EVENT => return None,
            unsafe_libyaml::YAML_DOCUMENT_START_EVENT => bare(Kind::DocumentStart),
            unsafe_libyaml::YAML_ALIAS_EVENT => {
                bare(Kind::Alias(copy_text(data.alias.anchor).unwrap_or_default()))
            }
            unsafe_libyaml::YAML_SCALAR_EVENT => {
                let scalar = data.scalar;
                let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                let text = String::from_utf8_lossy(bytes).into_owned();
                node(Kind::Scalar { text, plain: scalar.plain_implicit }, scalar.anchor, scalar.tag)
            }
            unsafe_libyaml::YAML_SEQUENCE_START_EVENT => {
                node(Kind::SequenceStart, data.sequence_start.anchor, data.sequence_start.tag)
            }
            unsafe_libyaml::YAML_MAPPING_START_EVENT => {
                node(Kind::MappingStart, data.mapping_start.anchor, data.mapping_start.tag)
            }
            unsafe_libyaml::YAML_SEQUENCE_END_EVENT | unsafe_libyaml::YAML_MAPPING_END_EVENT => {
                bare(Kind::End)
            }
            _ => bare(Kind::StreamEnd),
        })
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn copy_text(text: *const u8) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text.cast()) }.to_string_lossy().into_owned())
}
