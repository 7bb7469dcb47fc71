//! A filter at work. It is shown a row's cells one at a time, so a row of any size takes no more
//! memory than what is given of it. Each condition is decided by a pass over the row beforehand.

mod compile;
mod step;

use std::sync::Arc;

use bytes::Bytes;
use compile::Compiler;
use gale_machine::Micros;
use step::{Run, Step};

use super::Filter;
use crate::{Family, Result};

/// A bit for each family, by its place in the schema.
pub type Families = u128;

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub key: &'a [u8],
    pub family: Families,
    pub qualifier: &'a [u8],
    /// Differs from that of every other column, and of this one in another pass.
    pub column_number: u64,
    pub timestamp: Micros,
    pub value: &'a [u8],
}

/// One copy of a cell, on its way through the filter.
#[derive(Clone, Default)]
pub struct Copy {
    pub is_stripped: bool,
    pub label: Option<Arc<str>>,
}

/// How much of what follows in the row makes no difference. Later variants go further.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Nothing,
    /// The column's versions after this timestamp.
    ToVersion(std::cmp::Reverse<Micros>),
    Column,
    ToQualifier(Bytes),
    Family,
    Row,
}

pub struct Sieve {
    root: Step,
    /// Those whose cells can make a difference.
    pub families: Families,
    has_conditions: bool,
    has_sink: bool,
    is_probing: bool,
    run: Run,
    passed: Vec<Copy>,
}

impl Sieve {
    /// The filter's shape must have been checked.
    pub fn new(filter: &Filter, families: &[Family]) -> Result<Self> {
        let (root, families) = Compiler::new(families).compile(filter)?;
        Ok(Self {
            root,
            families,
            has_conditions: filter.has(&|it| matches!(it, Filter::Condition(_))),
            has_sink: filter.has(&|it| matches!(it, Filter::Sink)),
            is_probing: false,
            run: Run::default(),
            passed: vec![],
        })
    }

    pub fn enter_row(&mut self) {
        if self.has_conditions {
            self.root.reopen();
        }
    }

    /// Says whether it is the row's last, which is the one that gives cells.
    pub fn begin_pass(&mut self) -> bool {
        self.is_probing = self.has_conditions && self.root.aim();
        (self.run.pass, self.run.has_decided) = (self.run.pass + 1, false);
        !self.is_probing
    }

    /// Gives the copies of the cell that come out, and adds what it did to `effort`.
    pub fn sift(&mut self, cell: Candidate, effort: &mut usize) -> Result<(&[Copy], Skip)> {
        self.passed.clear();
        self.passed.push(Copy::default());
        (self.run.steps, self.run.bytes_handled) = (0, 0);
        let skip = self.root.run(&cell, &mut self.passed, &mut self.run)?;
        self.passed.append(&mut self.run.sunk);
        *effort += self.run.effort();
        // A step's word holds for the filter's own output, and a probe or a sink takes cells before that.
        Ok(match (self.is_probing, self.has_sink) {
            (true, _) => (&[], if self.run.has_decided { Skip::Row } else { Skip::Nothing }),
            (false, true) => (&self.passed, Skip::Nothing),
            (false, false) => (&self.passed, skip),
        })
    }
}
