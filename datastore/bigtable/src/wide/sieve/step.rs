//! What each kind of filter does with the copies of one cell.

use std::cmp::Reverse;
use std::sync::Arc;

use bytes::Bytes;

use super::{Candidate, Copy, Families, Skip};
use crate::Result;
use crate::wide::limits::COPIES_OF_A_CELL_MAX;
use crate::wide::pattern::Pattern;
use crate::wide::{ByteRange, TimeRange, require};

const BYTES_PER_STEP: usize = 64;
/// Nothing else runs on the thread meanwhile. It allows five patterns over the largest value.
const EFFORT_PER_CELL_MAX: usize = 8 << 20;

pub enum Step {
    Pass,
    Block,
    Sink,
    Chain(Vec<Link>),
    Interleave(Vec<Step>),
    /// The predicate, and the two branches.
    Condition(Verdict, Vec<Step>),
    Sample {
        seed: u64,
        at_most: u64,
    },
    Key(Pattern),
    Families(Families),
    Qualifier(Pattern),
    Value(Pattern),
    /// With the first qualifier, and the one after the last.
    Columns(Families, Bytes, Option<Vec<u8>>),
    Times(TimeRange),
    Values(ByteRange),
    Bitmask(Bytes),
    SkipInRow(Count),
    FirstInRow(Count),
    NewestInColumn(Count),
    Strip,
    Label(Arc<str>),
}

pub struct Link {
    pub step: Step,
    pub follows_row_count: bool,
    pub follows_column_count: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Open,
    /// This pass is to decide it.
    Probing,
    Decided(bool),
}

/// Counts down within one pass or column.
pub struct Count {
    from: u32,
    left: usize,
    within: u64,
}

#[derive(Default)]
pub struct Run {
    pub pass: u64,
    pub has_decided: bool,
    pub sunk: Vec<Copy>,
    pub steps: usize,
    pub bytes_handled: usize,
}

impl Run {
    pub fn effort(&self) -> usize {
        self.steps + self.bytes_handled / BYTES_PER_STEP
    }
}

impl Count {
    pub fn to(from: u32) -> Self {
        Self { from, left: 0, within: 0 }
    }

    /// Says how many of them were still to be counted.
    fn take(&mut self, copies: usize, within: u64) -> usize {
        if self.within != within {
            (self.left, self.within) = (self.from as usize, within);
        }
        let taken = copies.min(self.left);
        self.left -= taken;
        taken
    }
}

impl Step {
    pub fn reopen(&mut self) {
        match self {
            Self::Chain(links) => links.iter_mut().for_each(|link| link.step.reopen()),
            Self::Interleave(steps) => steps.iter_mut().for_each(Self::reopen),
            Self::Condition(verdict, steps) => {
                *verdict = Verdict::Open;
                steps.iter_mut().for_each(Self::reopen);
            }
            _ => {}
        }
    }

    /// Picks the first condition that is open, if any is. All that feed it come before it.
    pub fn aim(&mut self) -> bool {
        match self {
            Self::Chain(links) => links.iter_mut().any(|link| link.step.aim()),
            Self::Interleave(steps) => steps.iter_mut().any(Self::aim),
            Self::Condition(verdict, steps) => match *verdict {
                Verdict::Open => {
                    if !steps[0].aim() {
                        *verdict = Verdict::Probing;
                    }
                    true
                }
                Verdict::Decided(true) => steps[1].aim(),
                Verdict::Probing | Verdict::Decided(false) => {
                    *verdict = Verdict::Decided(false);
                    steps[2].aim()
                }
            },
            _ => false,
        }
    }

    /// Takes at least one copy, and leaves those that come out.
    pub fn run(&mut self, cell: &Candidate, copies: &mut Vec<Copy>, run: &mut Run) -> Result<Skip> {
        run.steps += copies.len();
        require(run.effort() <= EFFORT_PER_CELL_MAX, || "the filter has too much to do for one cell".into())?;
        let refusal = match self {
            Self::Chain(links) => return run_chain(links, cell, copies, run),
            Self::Interleave(steps) => return run_interleave(steps, cell, copies, run),
            Self::Condition(Verdict::Decided(holds), steps) => {
                return steps[if *holds { 1 } else { 2 }].run(cell, copies, run);
            }
            Self::Condition(verdict, steps) => {
                steps[0].run(cell, copies, run)?;
                if *verdict == Verdict::Probing && !copies.is_empty() {
                    (*verdict, run.has_decided) = (Verdict::Decided(true), true);
                }
                Some(Skip::Nothing)
            }
            Self::Pass => None,
            Self::Block => Some(Skip::Row),
            Self::Sink => {
                run.sunk.append(copies);
                check_copies(&run.sunk).map(|()| None)?
            }
            Self::Sample { seed, at_most } => {
                (xxhash_rust::xxh3::xxh3_64_with_seed(cell.key, *seed) > *at_most).then_some(Skip::Row)
            }
            Self::Key(pattern) => (!pattern.matches(cell.key, &mut run.bytes_handled)?).then_some(Skip::Row),
            Self::Families(families) | Self::Columns(families, ..) if *families & cell.family == 0 => {
                Some(Skip::Family)
            }
            Self::Families(_) => None,
            Self::Qualifier(Pattern::Literal(wanted)) | Self::Columns(_, wanted, _)
                if cell.qualifier < &wanted[..] =>
            {
                Some(Skip::ToQualifier(wanted.clone()))
            }
            Self::Qualifier(Pattern::Literal(wanted)) => {
                (cell.qualifier != &wanted[..]).then_some(Skip::Family)
            }
            Self::Qualifier(pattern) => {
                (!pattern.matches(cell.qualifier, &mut run.bytes_handled)?).then_some(Skip::Column)
            }
            Self::Columns(_, _, end) => {
                end.as_deref().filter(|end| cell.qualifier >= *end).map(|_| Skip::Family)
            }
            Self::Times(times) if cell.timestamp < times.start => Some(Skip::Column),
            Self::Times(times) => {
                times.end.filter(|end| cell.timestamp >= *end).map(|end| Skip::ToVersion(Reverse(end - 1)))
            }
            Self::Value(pattern) => {
                return by_value(cell, copies, |value| pattern.matches(value, &mut run.bytes_handled));
            }
            Self::Values(range) => return by_value(cell, copies, |value| Ok(range.contains(value))),
            Self::Bitmask(mask) => {
                let has_bits =
                    |value: &[u8]| value.iter().zip(&mask[..]).all(|(byte, bits)| byte & bits == *bits);
                return by_value(cell, copies, |value| Ok(value.len() == mask.len() && has_bits(value)));
            }
            Self::SkipInRow(count) => {
                copies.drain(..count.take(copies.len(), run.pass));
                None
            }
            Self::FirstInRow(count) => {
                copies.truncate(count.take(copies.len(), run.pass));
                return Ok(if count.left == 0 { Skip::Row } else { Skip::Nothing });
            }
            Self::NewestInColumn(count) => {
                copies.truncate(count.take(copies.len(), cell.column_number));
                return Ok(if count.left == 0 { Skip::Column } else { Skip::Nothing });
            }
            Self::Strip => {
                copies.iter_mut().for_each(|copy| copy.is_stripped = true);
                None
            }
            Self::Label(label) => {
                copies.iter_mut().for_each(|copy| copy.label = Some(label.clone()));
                None
            }
        };
        Ok(refusal.inspect(|_| copies.clear()).unwrap_or(Skip::Nothing))
    }
}

fn run_chain(links: &mut [Link], cell: &Candidate, copies: &mut Vec<Copy>, run: &mut Run) -> Result<Skip> {
    let mut furthest = Skip::Nothing;
    for link in links {
        furthest = furthest.max(match link.step.run(cell, copies, run)? {
            Skip::Row => Skip::Row,
            _ if link.follows_row_count => Skip::Nothing,
            Skip::ToVersion(_) if link.follows_column_count => Skip::Nothing,
            skip => skip,
        });
        if copies.is_empty() {
            break;
        }
    }
    Ok(furthest)
}

fn run_interleave(
    steps: &mut [Step],
    cell: &Candidate,
    copies: &mut Vec<Copy>,
    run: &mut Run,
) -> Result<Skip> {
    let (input, mut own, mut nearest) = (std::mem::take(copies), Vec::new(), Skip::Row);
    for step in steps {
        own.extend_from_slice(&input);
        nearest = nearest.min(step.run(cell, &mut own, run)?);
        copies.append(&mut own);
        check_copies(copies)?;
    }
    Ok(nearest)
}

fn by_value(
    cell: &Candidate,
    copies: &mut Vec<Copy>,
    mut passes: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<Skip> {
    let whole_passes = copies.iter().any(|copy| !copy.is_stripped) && passes(cell.value)?;
    let stripped_passes = copies.iter().any(|copy| copy.is_stripped) && passes(b"")?;
    copies.retain(|copy| if copy.is_stripped { stripped_passes } else { whole_passes });
    Ok(Skip::Nothing)
}

fn check_copies(copies: &[Copy]) -> Result<()> {
    require(copies.len() <= COPIES_OF_A_CELL_MAX, || {
        format!("a filter may make at most {COPIES_OF_A_CELL_MAX} copies of a cell")
    })
}
