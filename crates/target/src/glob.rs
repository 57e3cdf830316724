use std::ops::RangeInclusive;

/// A pattern as Python's `fnmatch` reads it: `*`, `?`, `[seq]` and `[!seq]`, case-sensitive, with no escapes.
///
/// Every text is a valid pattern: a `[` that is never closed stands for itself.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Glob(Vec<Token>);

#[derive(Clone, Debug, Eq, PartialEq)]
enum Token {
    Star,
    AnyChar,
    Char(char),
    Set { negated: bool, ranges: Box<[RangeInclusive<char>]> },
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        let chars: Vec<char> = pattern.chars().collect();
        // Knowing where the last `]` is keeps a run of unclosed `[` linear.
        let sets_end = chars.iter().rposition(|&c| c == ']').map_or(0, |last| last + 1);
        let mut tokens = Vec::new();
        let mut at = 0;
        while let Some(&c) = chars.get(at) {
            at += 1;
            tokens.push(match c {
                '*' => Token::Star,
                '?' => Token::AnyChar,
                '[' => match chars.get(at..sets_end).and_then(Token::set) {
                    Some((set, length)) => {
                        at += length;
                        set
                    }
                    None => Token::Char(c),
                },
                _ => Token::Char(c),
            });
        }
        Self(tokens)
    }

    /// Whether `pattern` can match nothing but its own text.
    pub fn is_literal(pattern: &str) -> bool {
        !pattern.contains(['*', '?', '['])
    }

    pub(crate) fn matches_everything(&self) -> bool {
        self.0 == [Token::Star]
    }

    pub fn matches(&self, text: &str) -> bool {
        let (mut tokens, mut rest) = (self.0.as_slice(), text.chars());
        // What follows the last star can only match at the end, so `*.example.com` needs no search.
        while let [earlier @ .., last] = tokens
            && !matches!(last, Token::Star)
        {
            if !rest.next_back().is_some_and(|c| last.accepts(c)) {
                return false;
            }
            tokens = earlier;
        }
        // Only the latest star ever needs to take more, so there is no deeper backtracking.
        let mut after_star = None;
        loop {
            match tokens {
                [Token::Star] => return true,
                [Token::Star, later @ ..] => {
                    tokens = later;
                    after_star = Some((later, rest.clone()));
                    continue;
                }
                [token, later @ ..] => {
                    if rest.next().is_some_and(|c| token.accepts(c)) {
                        tokens = later;
                        continue;
                    }
                }
                [] if rest.as_str().is_empty() => return true,
                [] => {}
            }
            let Some((later, unclaimed)) = &mut after_star else { return false };
            if unclaimed.next().is_none() {
                return false;
            }
            (tokens, rest) = (*later, unclaimed.clone());
        }
    }
}

impl Token {
    /// Reads a set from just after its `[`. Returns it and its length, with the `]`.
    fn set(chars: &[char]) -> Option<(Self, usize)> {
        let negated = chars.first() == Some(&'!');
        let start = usize::from(negated);
        // The first member may itself be a `]`.
        let end = start + 1 + chars.get(start + 1..)?.iter().position(|&c| c == ']')?;
        let mut members = &chars[start..end];
        let mut ranges = Vec::new();
        while let [low, '-', high, later @ ..] | [low @ high, later @ ..] = members {
            ranges.push(*low..=*high);
            members = later;
        }
        Some((Self::Set { negated, ranges: ranges.into() }, end + 1))
    }

    fn accepts(&self, c: char) -> bool {
        match self {
            Self::Star | Self::AnyChar => true,
            Self::Char(own) => *own == c,
            Self::Set { negated, ranges } => ranges.iter().any(|range| range.contains(&c)) != *negated,
        }
    }
}
