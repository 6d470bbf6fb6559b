//! The kinds of value that a fleet row can hold. None but [`Directive`] is free text.

use jiff::Timestamp;
use serde_json::Value;

pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_DIRECTIVE_CHARS: usize = 200;
const MAX_NUMBER: u64 = 1 << 53;
const MAX_DOLLARS: f64 = 1e11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Id,
    Word,
    Name,
    Directive,
    Number,
    Dollars,
    Flag,
    Time,
}

impl Kind {
    /// Whether a cell of this kind may hold `value`. Any cell may be null.
    pub fn admits(self, value: &Value) -> bool {
        match (self, value) {
            (_, Value::Null) | (Self::Flag, Value::Bool(_)) => true,
            (Self::Id, Value::String(text)) => is_id(text),
            (Self::Word, Value::String(text)) => is_word(text),
            (Self::Name, Value::String(text)) => is_name(text),
            (Self::Directive, Value::String(text)) => {
                text.chars().count() <= MAX_DIRECTIVE_CHARS && text.chars().all(is_plain)
            }
            (Self::Time, Value::String(text)) => text.parse::<Timestamp>().is_ok(),
            (Self::Number, Value::Number(number)) => number.as_u64().is_some_and(|it| it <= MAX_NUMBER),
            (Self::Dollars, Value::Number(number)) => {
                number.as_f64().is_some_and(|it| (0.0..=MAX_DOLLARS).contains(&it))
            }
            _ => false,
        }
    }

    /// The column's type in the oracle's database.
    pub fn sql_type(self) -> &'static str {
        match self {
            Self::Id | Self::Word | Self::Name | Self::Directive => "VARCHAR",
            Self::Number => "BIGINT",
            Self::Dollars => "DECIMAL(18,6)",
            Self::Flag => "BOOLEAN",
            Self::Time => "TIMESTAMP",
        }
    }
}

pub(crate) fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_word(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.bytes().all(|c| matches!(c, b'a'..=b'z' | b'_' | b'.'))
}

pub fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len()) && text.chars().all(is_plain)
}

/// Neither a control, nor a character that breaks or reorders a line.
fn is_plain(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A type that a column may have. `String` is not one.
pub trait Cell {
    const KIND: Kind;
    fn into_value(self) -> Value;
}

/// Lower-case hex, such as a mission's id or a commit's.
#[derive(Clone, Debug)]
pub struct Id(String);

impl Id {
    pub fn new(text: &str) -> Option<Self> {
        is_id(text).then(|| Self(text.to_owned()))
    }
}

/// One of Skep's own words, such as a status.
#[derive(Clone, Debug)]
pub struct Word(String);

impl Word {
    pub fn new(text: &str) -> Option<Self> {
        is_word(text).then(|| Self(text.to_owned()))
    }
}

#[derive(Clone, Debug)]
pub struct Name(String);

impl Name {
    /// The caller vouches that no bee and no repository had a say in `text`.
    pub fn from_operator(text: &str) -> Option<Self> {
        is_name(text).then(|| Self(text.to_owned()))
    }
}

#[derive(Clone, Debug)]
pub struct Directive(String);

impl Directive {
    /// Makes one short line. Redact first: a secret that is cut in two is no longer recognized.
    pub fn from_operator(redacted: &str) -> Option<Self> {
        let words = redacted.split_whitespace().flat_map(|word| [" ", word]).skip(1);
        let mut line: Vec<char> =
            words.flat_map(str::chars).filter(|c| is_plain(*c)).take(MAX_DIRECTIVE_CHARS + 1).collect();
        if line.len() > MAX_DIRECTIVE_CHARS {
            line.splice(MAX_DIRECTIVE_CHARS - 1.., ['…']);
        }
        (!line.is_empty()).then(|| Self(line.into_iter().collect()))
    }
}

/// Millionths of a US dollar.
#[derive(Clone, Copy, Debug)]
pub struct MicroUsd(pub u64);

macro_rules! cells {
    ($($type:ty: $kind:ident, |$it:ident| $value:expr;)*) => {$(
        impl Cell for $type {
            const KIND: Kind = Kind::$kind;
            fn into_value(self) -> Value {
                let $it = self;
                $value.into()
            }
        }
    )*};
}

cells! {
    Id: Id, |id| id.0;
    Word: Word, |word| word.0;
    Name: Name, |name| name.0;
    Directive: Directive, |directive| directive.0;
    u64: Number, |number| number.min(MAX_NUMBER);
    MicroUsd: Dollars, |cost| (cost.0 as f64 / 1e6).min(MAX_DOLLARS);
    bool: Flag, |flag| flag;
    Timestamp: Time, |time| format!("{time:.3}");
}
