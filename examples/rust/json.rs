//! A strict JSON parser that keeps numbers as text and duplicate keys visible.

use crate::Result;

const MAX_DEPTH: usize = 128;

#[derive(Debug, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn parse(bytes: &[u8]) -> Result<Json> {
        let mut parser = Parser { rest: std::str::from_utf8(bytes)? };
        let value = parser.value(0)?;
        parser.skip_space();
        if parser.rest.is_empty() {
            Ok(value)
        } else {
            Err("text follows the JSON".into())
        }
    }

    pub fn members(&self) -> Result<&[(String, Json)]> {
        let Json::Object(members) = self else { return Err("expected an object".into()) };
        let names: std::collections::HashSet<_> = members.iter().map(|(name, _)| name).collect();
        if names.len() == members.len() {
            Ok(members)
        } else {
            Err("a key appears twice".into())
        }
    }

    pub fn get(&self, key: &str) -> Result<&Json> {
        let found = self.members()?.iter().find(|(name, _)| name == key);
        Ok(&found.ok_or(format!("{key} is missing"))?.1)
    }

    pub fn text(&self) -> Result<&str> {
        if let Json::Text(text) = self {
            Ok(text)
        } else {
            Err("expected a string".into())
        }
    }

    pub fn list(&self) -> Result<&[Json]> {
        if let Json::List(items) = self {
            Ok(items)
        } else {
            Err("expected a list".into())
        }
    }

    pub fn unsigned(&self) -> Result<u64> {
        if let Json::Number(text) = self {
            Ok(text.parse()?)
        } else {
            Err("expected a number".into())
        }
    }
}

pub fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '\0'..='\x1f' => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        self.skip_space();
        if self.eat(token) {
            Ok(())
        } else {
            Err(format!("expected {token}").into())
        }
    }

    fn value(&mut self, depth: usize) -> Result<Json> {
        self.skip_space();
        Ok(if depth > MAX_DEPTH {
            return Err("the JSON nests too deeply".into());
        } else if self.eat("{") {
            Json::Object(self.items("}", |it| it.member(depth))?)
        } else if self.eat("[") {
            Json::List(self.items("]", |it| it.value(depth + 1))?)
        } else if self.rest.starts_with('"') {
            Json::Text(self.string()?)
        } else if self.eat("null") {
            Json::Null
        } else if self.eat("true") {
            Json::Bool(true)
        } else if self.eat("false") {
            Json::Bool(false)
        } else {
            self.number()?
        })
    }

    fn member(&mut self, depth: usize) -> Result<(String, Json)> {
        let name = self.string()?;
        self.expect(":")?;
        Ok((name, self.value(depth + 1)?))
    }

    fn items<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.expect(close).is_err() {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn number(&mut self) -> Result<Json> {
        let end = self.rest.find(|c| !"+-.0123456789eE".contains(c)).unwrap_or(self.rest.len());
        let (text, rest) = self.rest.split_at(end);
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        if !matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]) {
            return Err("expected a value".into());
        }
        text.parse::<f64>()?;
        self.rest = rest;
        Ok(Json::Number(text.into()))
    }

    fn string(&mut self) -> Result<String> {
        self.expect("\"")?;
        let mut units = Vec::new();
        loop {
            match self.next()? {
                '"' => return Ok(String::from_utf16(&units)?),
                '\\' => units.push(self.escape()?),
                '\0'..='\x1f' => return Err("a control character is not escaped".into()),
                other => units.extend_from_slice(other.encode_utf16(&mut [0; 2])),
            }
        }
    }

    fn escape(&mut self) -> Result<u16> {
        match self.next()? {
            'u' => (0..4)
                .try_fold(0, |unit, _| Ok(unit * 16 + self.next()?.to_digit(16).ok_or("bad escape")? as u16)),
            letter => Ok(b"\"\\/\x08\x0c\n\r\t"["\"\\/bfnrt".find(letter).ok_or("bad escape")?].into()),
        }
    }

    fn next(&mut self) -> Result<char> {
        let next = self.rest.chars().next().ok_or("the JSON is cut short")?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }
}
