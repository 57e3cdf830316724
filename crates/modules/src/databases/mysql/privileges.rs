//! The parts of a GRANT, read from a caller or from SHOW GRANTS, and written back quoted.

use std::collections::BTreeSet;

use super::identifier;

pub const ALL: &str = "ALL PRIVILEGES";
pub const GRANT_OPTION: &str = "GRANT OPTION";

/// Names in upper case, each alone or with one column in lower case.
#[derive(Clone, Default)]
pub struct Privileges(BTreeSet<(String, Option<String>)>);

/// What follows ON. `None` is `*`.
#[derive(Clone)]
pub struct Target {
    /// As `PROCEDURE`. Empty for tables.
    kind: String,
    database: Option<String>,
    table: Option<String>,
}

#[derive(PartialEq)]
enum Token {
    Word(String),
    Quoted(String),
    Mark(char),
}

/// A line of SHOW GRANTS, unless it grants a role or a proxy.
pub fn parse_grant(line: &str) -> Option<(Privileges, Target)> {
    let tokens = tokenize(line.strip_prefix("GRANT ")?);
    let mut parts = tokens.split(|token| matches!(token, Token::Word(word) if word == "ON" || word == "TO"));
    let (mut privileges, target) = (Privileges::of(parts.next()?)?, Target::of(parts.next()?)?);
    if line.contains(" WITH GRANT OPTION") {
        privileges.add(GRANT_OPTION);
    }
    Some((privileges, target))
}

impl Privileges {
    pub fn parse(text: &str) -> Option<Self> {
        Self::of(&tokenize(text))
    }

    fn of(tokens: &[Token]) -> Option<Self> {
        let (mut all, mut words, mut columns) = (BTreeSet::new(), Vec::new(), Vec::new());
        let mut is_in_parentheses = false;
        for token in tokens.iter().chain([&Token::Mark(',')]) {
            match (token, is_in_parentheses) {
                (Token::Mark('('), false) | (Token::Mark(')'), true) => is_in_parentheses ^= true,
                (Token::Word(column) | Token::Quoted(column), true) => {
                    columns.push(Some(column.to_lowercase()))
                }
                (Token::Mark(','), true) => {}
                (Token::Word(word), false) if is_privilege_word(word) => words.push(word.to_uppercase()),
                (Token::Mark(','), false) if !words.is_empty() => {
                    let name = canonical(std::mem::take(&mut words).join(" "));
                    columns.extend(columns.is_empty().then_some(None));
                    all.extend(columns.drain(..).map(|column| (name.clone(), column)));
                }
                _ => return None,
            }
        }
        // It stands for no privilege.
        all.retain(|(name, _)| name != "USAGE");
        (!is_in_parentheses).then_some(Self(all))
    }

    pub fn add(&mut self, name: &str) {
        self.0.insert((canonical(name.into()), None));
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(&(canonical(name.into()), None))
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|privilege| self.includes(privilege) || self.has(&privilege.0))
    }

    /// Those of `other` that a REVOKE would take from these.
    pub fn among(&self, other: &Self) -> Self {
        Self(other.0.iter().filter(|privilege| self.includes(privilege)).cloned().collect())
    }

    fn includes(&self, privilege: &(String, Option<String>)) -> bool {
        self.0.contains(privilege) || (self.has(ALL) && privilege.0 != GRANT_OPTION)
    }

    /// Without GRANT OPTION, which cannot stand beside ALL. `None` if nothing else is left.
    pub fn list(&self) -> Option<String> {
        let others = self.0.iter().filter(|(name, _)| name != GRANT_OPTION);
        let items: Vec<_> = others
            .map(|(name, column)| {
                column.as_ref().map_or(name.clone(), |it| format!("{name} ({})", identifier(it)))
            })
            .collect();
        (!items.is_empty()).then(|| items.join(", "))
    }
}

/// The server judges the names. They only must not end the list.
fn is_privilege_word(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["ON", "TO", "FROM"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}

/// MariaDB lists some privileges by other names than it takes. These are the ones that every release takes.
fn canonical(name: String) -> String {
    match name.as_str() {
        "ALL" => ALL.into(),
        "BINLOG MONITOR" => "REPLICATION CLIENT".into(),
        "REPLICATION REPLICA" => "REPLICATION SLAVE".into(),
        "REPLICA MONITOR" => "SLAVE MONITOR".into(),
        _ => name,
    }
}

impl Target {
    /// `database.table`, each as it is named. In a grant on a whole database, `_` would be a wildcard.
    pub fn from_names(text: &str) -> Option<Self> {
        let (database, table) = text.rsplit_once('.')?;
        let database = if table == "*" { database.replace('_', r"\_") } else { database.into() };
        let named = |name: String| (name != "*").then_some(name);
        Some(Self { kind: String::new(), database: named(database), table: named(table.into()) })
    }

    pub fn from_sql(text: &str) -> Option<Self> {
        Self::of(&tokenize(text))
    }

    fn of(tokens: &[Token]) -> Option<Self> {
        let [kind @ .., database, Token::Mark('.'), table] = tokens else { return None };
        let word = |token: &Token| match token {
            Token::Word(word) => Some(word.to_uppercase()),
            _ => None,
        };
        let name = |token: &Token| match token {
            Token::Word(name) | Token::Quoted(name) => Some(Some(name.clone())),
            other => (*other == Token::Mark('*')).then_some(None),
        };
        let kind = match kind.iter().map(word).collect::<Option<Vec<_>>>()?.join(" ").as_str() {
            "" | "TABLE" => String::new(),
            routine @ ("PROCEDURE" | "FUNCTION" | "PACKAGE" | "PACKAGE BODY") => routine.into(),
            _ => return None,
        };
        Some(Self { kind, database: name(database)?, table: name(table)? })
    }

    /// As in Salt, a name is the same with its wildcards escaped.
    pub fn is(&self, other: &Self) -> bool {
        let plain = |target: &Self| target.database.as_ref().map(|name| name.replace('\\', ""));
        (&self.kind, plain(self), &self.table) == (&other.kind, plain(other), &other.table)
    }

    pub fn is_global(&self) -> bool {
        self.database.is_none()
    }

    pub fn sql(&self) -> String {
        let [database, table] =
            [&self.database, &self.table].map(|name| name.as_deref().map_or("*".into(), identifier));
        format!("{} {database}.{table}", self.kind)
    }
}

fn tokenize(text: &str) -> Vec<Token> {
    let is_in_word = |c: &char| c.is_alphanumeric() || matches!(c, '_' | '$');
    let (mut tokens, mut rest) = (Vec::new(), text.chars().peekable());
    while let Some(c) = rest.next() {
        if c == '`' {
            // A doubled backtick stands for one.
            let next = || rest.next().filter(|c| *c != '`' || rest.next_if_eq(&'`').is_some());
            tokens.push(Token::Quoted(std::iter::from_fn(next).collect()));
        } else if is_in_word(&c) {
            tokens.push(Token::Word(
                [c].into_iter().chain(std::iter::from_fn(|| rest.next_if(is_in_word))).collect(),
            ));
        } else if !c.is_whitespace() {
            tokens.push(Token::Mark(c));
        }
    }
    tokens
}
