use std::str::FromStr;

/// An outputter, as `--out` names it.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Format {
    #[default]
    Nested,
    Json,
    Yaml,
    Txt,
    Raw,
    Quiet,
    Key,
    NewlineValuesOnly,
    Pprint,
}

const NAMES: [(&str, Format); 9] = [
    ("nested", Format::Nested),
    ("json", Format::Json),
    ("yaml", Format::Yaml),
    ("txt", Format::Txt),
    ("raw", Format::Raw),
    ("quiet", Format::Quiet),
    ("key", Format::Key),
    ("newline_values_only", Format::NewlineValuesOnly),
    ("pprint", Format::Pprint),
];

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("there is no outputter `{0}`; choose one of {names}", names = NAMES.map(|(name, _)| name).join(", "))]
pub struct UnknownFormat(String);

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        let wanted = match name {
            "" => "nested",
            "text" => "txt",
            _ => name,
        };
        let found = NAMES.into_iter().find(|&(known, _)| known == wanted);
        found.map(|(_, format)| format).ok_or_else(|| UnknownFormat(name.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn salt_aliases_are_accepted() {
        assert_eq!("text".parse(), Ok(Format::Txt));
        assert_eq!("".parse(), Ok(Format::Nested));
    }

    #[test]
    fn an_unknown_name_lists_the_known() {
        let message = "jsno".parse::<Format>().unwrap_err().to_string();
        assert!(
            message.starts_with("there is no outputter `jsno`; choose one of nested, json, yaml"),
            "{message}"
        );
    }
}
