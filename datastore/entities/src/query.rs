//! A question about entities, and one batch of its answer.

use crate::{Entity, Key, Value, ordered};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    pub namespace: String,
    /// `None` asks for every kind.
    pub kind: Option<String>,
    /// Matches this entity and all its descendants.
    pub ancestor: Option<Key>,
    pub filters: Vec<Filter>,
    /// Ties, and a query with no order, go by key.
    pub orders: Vec<Order>,
    pub limit: Option<u32>,
    /// The `cursor` of earlier results.
    pub after: Option<Vec<u8>>,
    pub keys_only: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    /// `__key__` stands for the key.
    pub property: String,
    pub operator: Operator,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub property: String,
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

#[derive(Debug)]
pub struct Results {
    pub entities: Vec<Entity>,
    /// The place after the last entity. It stays valid if that entity is deleted.
    pub cursor: Vec<u8>,
    pub more: More,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum More {
    /// The batch is full. Ask again from its cursor.
    NotFinished,
    /// At least one more entity matches.
    AfterLimit,
    None,
}

impl Direction {
    pub(crate) fn push_value(self, value: &Value, row: &mut Vec<u8>) {
        match self {
            Self::Ascending => ordered::push_value(value, row),
            Self::Descending => ordered::push_inverted_value(value, row),
        }
    }
}

impl Operator {
    /// The operator that selects the same values in an index that runs this way.
    pub(crate) fn along(self, direction: Direction) -> Self {
        match (direction, self) {
            (Direction::Ascending, _) | (_, Self::Equal) => self,
            (_, Self::Less) => Self::Greater,
            (_, Self::LessOrEqual) => Self::GreaterOrEqual,
            (_, Self::Greater) => Self::Less,
            (_, Self::GreaterOrEqual) => Self::LessOrEqual,
        }
    }
}
