//! One entry of apt's sources, as a line or as a deb822 stanza. See sources.list(5).

use brine_value::{Map, Value, map};

use super::fields::Syntax::Deb822;
use super::fields::truth;
use crate::file::shared::lines;

/// A line has one type, URI and suite. A stanza stands for every combination of its own.
#[derive(Clone, Default)]
pub struct Entry {
    pub types: Vec<String>,
    pub uris: Vec<String>,
    pub suites: Vec<String>,
    pub comps: Vec<String>,
    /// As a line has them, such as `arch` and `amd64,i386`.
    pub options: Vec<(String, String)>,
    pub is_disabled: bool,
    pub comment: Option<String>,
}

/// A type, a URI and a suite.
pub type Address = [String; 3];

/// The fields that hold an [`Address`].
const ADDRESS_FIELDS: [&str; 3] = ["Types", "URIs", "Suites"];

impl Entry {
    /// One that is commented out is disabled.
    pub fn from_line(line: &str) -> Option<Self> {
        let line = line.trim();
        let (is_disabled, line) = line.strip_prefix('#').map_or((false, line), |rest| (true, rest));
        let (line, comment) =
            line.split_once('#').map_or((line, None), |(line, it)| (line, Some(it.to_owned())));
        let (kind, rest) = line.trim().split_once(char::is_whitespace)?;
        let (options, rest) = match rest.trim_start().strip_prefix('[') {
            Some(inner) => inner.split_once(']')?,
            None => ("", rest),
        };
        let option = |word: &str| word.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
        let options = options.split_whitespace().map(option).collect::<Option<_>>()?;
        // The label in `cdrom:[Debian 12]/` has spaces.
        let mut is_bracketed = false;
        let ends_word = |c: char| {
            is_bracketed = (is_bracketed || c == '[') && c != ']';
            c.is_whitespace() && !is_bracketed
        };
        let mut words = rest.split(ends_word).filter(|word| !word.is_empty()).map(str::to_owned);
        let (uris, suites) = (vec![words.next().filter(|uri| uri.contains(':'))?], vec![words.next()?]);
        let types = vec![Some(kind.to_owned()).filter(|kind| ["deb", "deb-src"].contains(&&**kind))?];
        Some(Self { types, uris, suites, comps: words.collect(), options, is_disabled, comment })
    }

    /// Of its options, it reads those that Salt shows.
    pub fn from_stanza(stanza: &[u8]) -> Option<Self> {
        let [types, uris, suites] = ADDRESS_FIELDS.map(|key| words(stanza, key));
        let options = [
            ("arch", Some(words(stanza, "Architectures").join(",")).filter(|it| !it.is_empty())),
            ("signed-by", Deb822.get(stanza, "Signed-By")),
            ("trusted", Deb822.get(stanza, "Trusted").filter(|it| truth(it) == Some(true))),
        ];
        let options = options.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        let (comps, is_disabled) = (words(stanza, "Components"), is_disabled(stanza));
        Some(Self { types, uris, suites, comps, options, is_disabled, comment: None })
            .filter(|entry| entry.addresses().next().is_some())
    }

    pub fn addresses(&self) -> impl Iterator<Item = Address> {
        let places = self.uris.iter().flat_map(|uri| self.suites.iter().map(move |suite| (uri, suite)));
        places
            .flat_map(|(uri, suite)| self.types.iter().map(move |kind| [kind, uri, suite].map(String::clone)))
    }

    /// The first of its addresses that `other` has too, if they also share a component.
    pub fn overlap(&self, other: &Self) -> Option<Address> {
        let shares = |comp| other.comps.contains(comp);
        let bare = |[kind, uri, suite]: Address| [kind, uri.trim_end_matches('/').to_owned(), suite];
        let address =
            self.addresses().find(|ours| other.addresses().any(|it| bare(it) == bare(ours.clone())));
        address.filter(|_| self.comps.is_empty() || other.comps.is_empty() || self.comps.iter().any(shares))
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.iter().find(|(found, _)| found == key).map(|(_, value)| value.as_str())
    }

    pub fn set_option(&mut self, key: &str, value: String) {
        match self.options.iter_mut().find(|(found, _)| found == key) {
            Some(option) => option.1 = value,
            None => self.options.push((key.to_owned(), value)),
        }
    }

    pub fn architectures(&self) -> Vec<&str> {
        self.option("arch").unwrap_or_default().split_terminator(',').collect()
    }

    /// Whether two lines differ at most in their components and comments.
    pub fn has_settings_of(&self, other: &Self) -> bool {
        let options = |entry: &Self| {
            let values =
                entry.options.iter().flat_map(|(key, all)| all.split(',').map(move |it| [key, it].join("=")));
            values.collect::<Vec<_>>()
        };
        self.addresses().eq(other.addresses())
            && self.is_disabled == other.is_disabled
            && is_same_set(&options(self), &options(other))
    }

    pub fn to_line(&self, [kind, uri, suite]: &Address) -> String {
        let options: Vec<_> = self.options.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let words = [
            if self.is_disabled { "#" } else { "" },
            kind,
            &if options.is_empty() { String::new() } else { format!("[{}]", options.join(" ")) },
            uri,
            suite,
            &self.comps.join(" "),
            &self.comment.as_ref().map(|comment| format!("#{comment}")).unwrap_or_default(),
        ];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// Writes all but its addresses into a stanza. A key, and fields that it says nothing of, stay as they are.
    pub fn write_settings(&self, stanza: &[u8]) -> Vec<u8> {
        let mut stanza = with_words(stanza, "Components", &self.comps);
        if is_disabled(&stanza) != self.is_disabled {
            stanza = Deb822.set(&stanza, "Enabled", self.is_disabled.then_some("no"));
        }
        let is_trusted = Deb822.get(&stanza, "Trusted").is_some_and(|it| truth(&it) == Some(true));
        if is_trusted && self.option("trusted").is_none() {
            stanza = Deb822.set(&stanza, "Trusted", None);
        }
        for (key, value) in self.options.iter().filter(|(key, _)| key != "arch") {
            stanza = with_words(&stanza, &field_name(key), &value.split(',').collect::<Vec<_>>());
        }
        stanza = with_words(&stanza, "Architectures", &self.architectures());
        let Some(comment) = &self.comment else { return stanza };
        let has_it =
            |line: &[u8]| line.strip_prefix(b"#").is_some_and(|it| it.trim_ascii() == comment.as_bytes());
        if lines(&stanza).any(has_it) {
            stanza
        } else {
            [format!("#{comment}\n").into_bytes(), stanza].concat()
        }
    }

    pub fn write_addresses(&self, stanza: &[u8]) -> Vec<u8> {
        let fields = ADDRESS_FIELDS.into_iter().zip([&self.types, &self.uris, &self.suites]);
        fields.fold(stanza.to_vec(), |stanza, (key, values)| with_words(&stanza, key, values))
    }

    /// Salt's account of one of its addresses.
    pub fn describe(&self, address: &Address) -> Map {
        let [kind, uri, suite] = address.clone();
        map! {
            "comps" => self.comps.clone(),
            "disabled" => self.is_disabled,
            "enabled" => !self.is_disabled,
            "dist" => suite,
            "suites" => self.suites.clone(),
            "type" => kind,
            "types" => self.types.clone(),
            "uri" => uri,
            "uris" => self.uris.clone(),
            "line" => self.to_line(address),
            "architectures" => self.architectures(),
            "signedby" => Value::from(self.option("signed-by")),
        }
    }
}

/// The stanzas that together have all of this one's addresses but one.
pub fn stanzas_without(stanza: &[u8], address: &Address) -> Vec<Vec<u8>> {
    let (mut narrowed, mut stanzas) = (stanza.to_vec(), Vec::new());
    for (key, value) in ADDRESS_FIELDS.into_iter().zip(address).rev() {
        let others: Vec<_> = words(stanza, key).into_iter().filter(|other| other != value).collect();
        stanzas.extend((!others.is_empty()).then(|| with_words(&narrowed, key, &others)));
        narrowed = with_words(&narrowed, key, &[value]);
    }
    stanzas
}

/// The stanza for just one of its addresses.
pub fn stanza_for(stanza: &[u8], address: &Address) -> Vec<u8> {
    let fields = ADDRESS_FIELDS.into_iter().zip(address);
    fields.fold(stanza.to_vec(), |stanza, (key, value)| with_words(&stanza, key, &[value]))
}

pub fn with_words<S: AsRef<str>>(stanza: &[u8], key: &str, wanted: &[S]) -> Vec<u8> {
    let wanted: Vec<_> = wanted.iter().map(|word| word.as_ref().to_owned()).collect();
    if is_same_set(&words(stanza, key), &wanted) {
        return stanza.to_vec();
    }
    Deb822.set(stanza, key, Some(wanted.join(" ")).filter(|it| !it.is_empty()).as_deref())
}

pub fn is_same_set<T: PartialEq>(left: &[T], right: &[T]) -> bool {
    left.iter().all(|it| right.contains(it)) && right.iter().all(|it| left.contains(it))
}

fn words(stanza: &[u8], key: &str) -> Vec<String> {
    Deb822.get(stanza, key).unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

fn is_disabled(stanza: &[u8]) -> bool {
    Deb822.get(stanza, "Enabled").is_some_and(|it| truth(&it) == Some(false))
}

/// What a stanza calls one of a line's options.
fn field_name(option: &str) -> String {
    let (name, suffix) = match (option.strip_suffix('+'), option.strip_suffix('-')) {
        (Some(name), _) => (name, "-Add"),
        (_, Some(name)) => (name, "-Remove"),
        _ => (option, ""),
    };
    let name = match name {
        "arch" => "architectures",
        "lang" => "languages",
        "target" => "targets",
        other => other,
    };
    let capitalize =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
    name.split('-').map(capitalize).collect::<Vec<String>>().join("-") + suffix
}
