//! Turns a filter into steps, for one schema.

use gale_machine::random_id;

use super::Families;
use super::step::{Count, Link, Step, Verdict};
use crate::wide::Filter;
use crate::wide::pattern::{Pattern, Spent};
use crate::{Family, Result};

pub struct Compiler<'a> {
    families: &'a [Family],
    spent: Spent,
}

impl<'a> Compiler<'a> {
    pub fn new(families: &'a [Family]) -> Self {
        Self { families, spent: Spent::default() }
    }

    /// With the families whose cells can make a difference to it.
    pub fn compile(&mut self, filter: &Filter) -> Result<(Step, Families)> {
        let step = match filter {
            Filter::Chain(parts) => return self.chain(parts),
            Filter::Interleave(parts) => {
                let (steps, families) = self.each(parts)?;
                return Ok((Step::Interleave(steps), families));
            }
            Filter::Condition(parts) => {
                let (steps, families) = self.each(&parts[..])?;
                return Ok((Step::Condition(Verdict::Open, steps), families));
            }
            Filter::FamilyPattern(pattern) => {
                let (mut pattern, mut families) = (self.pattern(pattern.as_bytes())?, 0);
                for (index, family) in self.families.iter().enumerate() {
                    families |= Families::from(pattern.matches(family.name.as_bytes(), &mut 0)?) << index;
                }
                return Ok((Step::Families(families), families));
            }
            Filter::Columns { family, qualifiers } => {
                let index = self.families.iter().position(|known| *known.name == **family);
                let family = index.map_or(0, |index| 1 << index);
                return Ok((
                    Step::Columns(family, qualifiers.start.clone().into(), qualifiers.end.clone()),
                    family,
                ));
            }
            Filter::BlockAll => return Ok((Step::Block, 0)),
            Filter::PassAll => Step::Pass,
            Filter::Sink => Step::Sink,
            Filter::RowSample(chance) => {
                Step::Sample { seed: random_id(), at_most: (chance * u64::MAX as f64) as u64 }
            }
            Filter::KeyPattern(pattern) => Step::Key(self.pattern(pattern)?),
            Filter::QualifierPattern(pattern) => Step::Qualifier(self.pattern(pattern)?),
            Filter::ValuePattern(pattern) => Step::Value(self.pattern(pattern)?),
            Filter::Times(times) => Step::Times(*times),
            Filter::Values(values) => Step::Values(values.clone()),
            Filter::Bitmask(mask) => Step::Bitmask(mask.clone()),
            Filter::SkipInRow(count) => Step::SkipInRow(Count::to(*count)),
            Filter::FirstInRow(count) => Step::FirstInRow(Count::to(*count)),
            Filter::NewestInColumn(count) => Step::NewestInColumn(Count::to(*count)),
            Filter::StripValue => Step::Strip,
            Filter::Label(label) => Step::Label(label.as_str().into()),
        };
        Ok((step, Families::MAX))
    }

    fn each(&mut self, parts: &[Filter]) -> Result<(Vec<Step>, Families)> {
        let compiled = parts.iter().map(|part| self.compile(part)).collect::<Result<Vec<_>>>()?;
        let families = compiled.iter().fold(0, |all, (_, families)| all | families);
        Ok((compiled.into_iter().map(|(step, _)| step).collect(), families))
    }

    /// What a later link would throw away must still be shown to an earlier one that counts cells,
    /// judges the row by them, or sinks them.
    fn chain(&mut self, parts: &[Filter]) -> Result<(Step, Families)> {
        let (mut links, mut families) = (Vec::new(), Families::MAX);
        let (mut follows_row_count, mut follows_column_count, mut may_narrow) = (false, false, true);
        for part in parts {
            let (step, own) = self.compile(part)?;
            links.push(Link { step, follows_row_count, follows_column_count });
            if may_narrow {
                families &= own;
            }
            follows_row_count |= part.has(&|it| matches!(it, Filter::SkipInRow(_) | Filter::FirstInRow(_)));
            follows_column_count |= part.has(&|it| matches!(it, Filter::NewestInColumn(_)));
            may_narrow &=
                !follows_row_count && !part.has(&|it| matches!(it, Filter::Condition(_) | Filter::Sink));
        }
        Ok((Step::Chain(links), families))
    }

    fn pattern(&mut self, source: &[u8]) -> Result<Pattern> {
        Pattern::new(source, &mut self.spent)
    }
}
