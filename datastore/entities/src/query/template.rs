//! Translates between positions and the ends of index rows, which lack the parts that are the same
//! in every row. Both ways keep the order, also for bytes that lie between two whole rows.

use std::borrow::Cow;

use crate::{Direction, ordered};

pub enum Slot {
    /// In positions only.
    Fixed(Vec<u8>),
    Value(Direction),
    Text,
    Rest,
}

pub struct Template(pub Vec<Slot>);

impl Template {
    /// The least row ending whose position is not below this one.
    pub fn row_ending<'a>(&self, mut position: &'a [u8]) -> Cow<'a, [u8]> {
        if self.is_plain() {
            return position.into();
        }
        let mut ending = Vec::with_capacity(position.len());
        for slot in &self.0 {
            match slot {
                Slot::Fixed(fixed) => match position.strip_prefix(&fixed[..]) {
                    Some(rest) => position = rest,
                    None if position < &fixed[..] => return ending.into(),
                    None => return ordered::past(&ending).into(),
                },
                _ if slot.copy(&mut position, &mut ending) => (),
                _ => return ending.into(),
            }
        }
        if position.is_empty() { ending } else { ordered::past(&ending) }.into()
    }

    /// Whatever follows the last slot is dropped.
    pub fn position(&self, mut ending: &[u8]) -> Vec<u8> {
        if self.is_plain() {
            return ending.into();
        }
        let mut position = Vec::with_capacity(2 * ending.len());
        for slot in &self.0 {
            match slot {
                Slot::Fixed(fixed) => position.extend_from_slice(fixed),
                _ if slot.copy(&mut ending, &mut position) => (),
                _ => break,
            }
        }
        position
    }

    fn is_plain(&self) -> bool {
        !self.0.iter().any(|slot| matches!(slot, Slot::Fixed(_)))
    }
}

impl Slot {
    /// Moves this slot's part across, and says whether it was whole. If not, all is moved.
    fn copy(&self, from: &mut &[u8], into: &mut Vec<u8>) -> bool {
        let length = match self {
            Self::Value(direction) => ordered::value_length(from, *direction),
            Self::Text => ordered::text_length(from),
            Self::Fixed(_) | Self::Rest => None,
        };
        let (part, rest) = from.split_at(length.unwrap_or(from.len()));
        into.extend_from_slice(part);
        *from = rest;
        length.is_some()
    }
}
