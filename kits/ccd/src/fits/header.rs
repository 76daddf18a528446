//! The cards of a header, in their order.

use std::collections::HashSet;
use std::io::Read;

use serde::{Deserialize, Serialize};

use super::BLOCK;
use super::card::{CARD, Card, Value, is_keyword};
use crate::Result;
use crate::error::refuse;

const MAX_CARDS: usize = 100_000;

/// Keywords that describe how data are stored, and so never carry over into another unit. Digits may follow each.
const STRUCTURAL: &str = "SIMPLE XTENSION BITPIX NAXIS EXTEND PCOUNT GCOUNT GROUPS BSCALE BZERO BLANK CHECKSUM \
    DATASUM DATAMIN DATAMAX EXTNAME EXTVER INHERIT NEXTEND TFIELDS TTYPE TFORM TUNIT THEAP ZIMAGE ZBITPIX ZNAXIS \
    ZTILE ZCMPTYPE ZNAME ZVAL ZQUANTIZ ZDITHER ZSIMPLE ZEXTEND ZTENSION ZPCOUNT ZGCOUNT ZBLANK ZSCALE ZZERO \
    ZHECKSUM ZDATASUM ZBLOCKED BLOCKED";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    cards: Vec<Card>,
}

impl Header {
    /// Reads whole blocks, up to the one with `END`.
    pub(super) fn read(input: &mut impl Read) -> Result<Self> {
        let mut cards: Vec<Card> = Vec::new();
        let mut block = [0; BLOCK];
        for _ in 0..MAX_CARDS * CARD / BLOCK {
            if input.read_exact(&mut block).is_err() {
                refuse!("the file is truncated within a header"; "copy or download it again");
            }
            for record in block.as_chunks::<CARD>().0 {
                if record.starts_with(b"END     ") {
                    return Ok(Self { cards });
                }
                match (Card::parse(record), cards.last_mut()) {
                    (Some(card), last) if card.key == "CONTINUE" => {
                        if let (Value::Text(more), Some(Card { value: Value::Text(text), .. })) =
                            (card.value, last)
                            && text.ends_with('&')
                        {
                            text.pop();
                            *text += &more;
                        }
                    }
                    (card, _) => cards.extend(card),
                }
            }
        }
        refuse!("a header has no END within {MAX_CARDS} cards")
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.cards.iter().find(|card| card.key == key).map(|card| &card.value)
    }

    /// Any value as text, unless it is blank.
    pub fn text(&self, key: &str) -> Option<String> {
        match self.get(key)? {
            Value::Text(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            Value::Integer(number) => Some(number.to_string()),
            Value::Real(number) => Some(number.to_string()),
            Value::Logical(_) | Value::Verbatim(_) => None,
        }
    }

    /// Also from a string, as some cameras write numbers.
    pub fn number(&self, key: &str) -> Option<f64> {
        match self.get(key)? {
            Value::Integer(number) => Some(*number as f64),
            Value::Real(number) => Some(*number),
            Value::Text(text) => text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
            Value::Logical(_) | Value::Verbatim(_) => None,
        }
    }

    pub fn count(&self, key: &str) -> Option<usize> {
        self.number(key)
            .filter(|number| *number >= 0.0 && number.fract() == 0.0)
            .map(|number| number as usize)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        if let Value::Logical(truth) = self.get(key)? { Some(*truth) } else { None }
    }

    /// Replaces any card of that keyword. A number that is not finite leaves none.
    pub fn set(&mut self, key: &str, value: impl Into<Value>, comment: &str) {
        self.remove(|other| other == key);
        let value = value.into();
        if is_keyword(key) && !matches!(value, Value::Real(number) if !number.is_finite()) {
            self.cards.push(Card { key: key.into(), value, comment: comment.into() });
        }
    }

    pub fn remove(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        self.cards.retain(|card| !is_unwanted(&card.key));
    }

    /// The descriptive cards of all the headers. The first with a keyword wins.
    pub fn merged<'a>(headers: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut seen = HashSet::new();
        let structural: HashSet<_> = STRUCTURAL.split_whitespace().collect();
        let cards = headers.into_iter().flat_map(|header| &header.cards).filter(|card| {
            let stem = card.key.trim_end_matches(|letter: char| letter.is_ascii_digit());
            let text = if let Value::Verbatim(text) = &card.value { text.as_str() } else { "" };
            !structural.contains(stem) && seen.insert((card.key.as_str(), text))
        });
        Self { cards: cards.cloned().collect() }
    }

    /// The cards, without `END` or padding.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.cards.iter().for_each(|card| card.write(&mut bytes));
        bytes
    }
}
