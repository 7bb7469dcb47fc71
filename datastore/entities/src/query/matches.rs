//! The stream of a query's results, in order and each once.

use std::borrow::Cow;
use std::collections::HashSet;

use xxhash_rust::xxh3::Xxh3Default;

use super::intervals::Intervals;
use super::metadata::Metadata;
use super::plan::Plan;
use super::route::Route;
use super::scanner::{Next, PAGE_ROWS_MIN, Scanner};
use crate::index::{Flags, IndexedValues};
use crate::rows::damaged_row;
use crate::value::pace;
use crate::view::View;
use crate::{Cost, Key, Result, Select, Value, Versioned, ordered};

/// The set only saves reading an entity again, so it is emptied when it is this large.
const SETTLED_MAX: usize = 1 << 16;

pub struct Matches<'a> {
    view: &'a View<'a>,
    plan: &'a Plan<'a>,
    walks: Vec<Walk<'a>>,
    /// The least position that has not been dealt with.
    pub unseen: Vec<u8>,
    until: Option<&'a [u8]>,
    /// Hashes of the results that may have more rows, and need no more.
    settled: HashSet<u128>,
    pub cost: Cost,
}

pub enum Step {
    Found(Match),
    /// The work allowed is used up.
    Paused,
    ReachedCursor,
    End,
}

pub struct Match {
    position: Vec<u8>,
    part_ends: Vec<usize>,
    flags: Vec<Flags>,
    /// If it has been read already.
    entity: Option<Box<Versioned>>,
}

/// One route's progress.
struct Walk<'a> {
    route: &'a Route,
    scanners: Vec<Scanner>,
    /// The route's, until its only entity has been read.
    allowed: Cow<'a, [Intervals]>,
    /// It has no match before this. `ordered::END` once it has none at all.
    position: Vec<u8>,
    /// If it matches at `position`, where that position's parts end.
    matched: Option<Vec<usize>>,
}

impl<'a> Matches<'a> {
    pub fn new(view: &'a View<'a>, plan: &'a Plan<'a>, rows_wanted: usize) -> Result<Self> {
        let decode = |cursor: &'a Option<Vec<u8>>| {
            cursor.as_ref().map(|cursor| plan.cursors.decode(cursor)).transpose()
        };
        let unseen = decode(&plan.query.after)?.unwrap_or_default().to_vec();
        // Where sources jump or share the work, any one of them may give few of the results.
        let is_one_scan = matches!(&plan.routes[..], [route] if !route.may_jump())
            && plan.query.distinct_on.is_empty()
            && Metadata::of(plan.query).is_none();
        let rows_wanted = if is_one_scan { rows_wanted } else { rows_wanted.min(PAGE_ROWS_MIN) };
        let start = |route: &'a Route| {
            let span = route.span()?;
            let scanners =
                route.sources.iter().map(|source| Scanner::new(&source.prefix, span.clone(), rows_wanted));
            Some(Walk {
                route,
                scanners: scanners.collect(),
                allowed: Cow::from(&route.allowed),
                position: unseen.clone(),
                matched: None,
            })
        };
        let walks = plan.routes.iter().filter_map(start).collect();
        let until = decode(&plan.query.until)?;
        Ok(Self { view, plan, walks, unseen, until, settled: HashSet::new(), cost: Cost::default() })
    }

    pub fn work_done(&self) -> u64 {
        self.cost.index_entries + self.cost.entities
    }

    /// Pauses if it would have to look further once `work_done` has reached `work_max`.
    pub async fn next(&mut self, work_max: u64) -> Result<Step> {
        loop {
            tokio::task::consume_budget().await;
            let is_spent = self.work_done() >= work_max;
            for walk in self.walks.iter_mut().filter(|walk| walk.position < self.unseen) {
                walk.position.clone_from(&self.unseen);
                walk.matched = None;
            }
            let least = (self.walks.iter_mut().enumerate())
                .min_by(|(_, left), (_, right)| left.position.cmp(&right.position));
            let Some((number, walk)) = least.filter(|(_, walk)| &walk.position[..] < ordered::END) else {
                return Ok(Step::End);
            };
            if self.until.is_some_and(|until| &walk.position[..] >= until) {
                return Ok(Step::ReachedCursor);
            }
            match walk.matched.take() {
                // Not before it has got somewhere, or the next batch would do the same.
                None if is_spent && walk.position > self.unseen => {
                    self.unseen.clone_from(&walk.position);
                    return Ok(Step::Paused);
                }
                None => walk.advance(self.view, self.plan, &mut self.cost).await?,
                Some(part_ends) => {
                    let flags = walk.flags()?;
                    let position = std::mem::take(&mut walk.position);
                    let mut found = Match { position, part_ends, flags, entity: None };
                    let is_result = self.is_result(number, &mut found).await?;
                    self.pass(&found, is_result);
                    if is_result {
                        return Ok(Step::Found(found));
                    } else if is_spent {
                        return Ok(Step::Paused);
                    }
                }
            }
        }
    }

    /// The result, as the query selects it.
    pub async fn load(&mut self, found: Match) -> Result<Versioned> {
        let query = self.plan.query;
        match (&query.select, Metadata::of(query)) {
            (_, Some(metadata)) => {
                metadata.entity(self.view, query, self.key_of(&found)?, &mut self.cost).await
            }
            (Select::Entities, _) => self.entity(found).await,
            (Select::Keys, _) => Ok(Versioned::unversioned(self.key_of(&found)?, Vec::new())),
            (Select::Properties(names), _) => {
                let project = |name: &String| Ok((name.clone(), self.projected(&found, name)?.indexed()));
                Ok(Versioned::unversioned(
                    self.key_of(&found)?,
                    names.iter().map(project).collect::<Result<_>>()?,
                ))
            }
        }
    }

    pub async fn entity(&mut self, mut found: Match) -> Result<Versioned> {
        match found.entity.take() {
            Some(entity) => Ok(*entity),
            None => self.fetch(&found).await,
        }
    }

    pub fn projected(&self, found: &Match, property: &str) -> Result<Value> {
        let columns = &self.plan.shape.columns;
        let place = columns.iter().position(|column| column.property == property).expect("it has a column");
        match ordered::read_value(&ordered::along(columns[place].direction, found.part(place))) {
            Some(Value::Integer(micros)) if found.flags[place].is_timestamp() => Ok(Value::Timestamp(micros)),
            value => value.ok_or_else(damaged_row),
        }
    }

    /// An entity with several values may match at several positions, and is a result at the first.
    /// That may lie before the cursor, which only the entity itself can tell.
    async fn is_result(&mut self, walk: usize, found: &mut Match) -> Result<bool> {
        let (walk, columns) = (&self.walks[walk], &self.plan.shape.columns);
        if self.plan.query.kind.is_none() && self.plan.query.select == Select::Entities {
            found.entity = Some(Versioned::decode(self.key_of(found)?, walk.scanners[0].cell())?.into());
        }
        let may_repeat = columns
            .iter()
            .zip(&found.flags)
            .any(|(column, flags)| !column.is_projected && flags.is_repeated());
        if !may_repeat && !walk.route.is_unsure {
            return Ok(true);
        }
        let parts: Vec<_> = (0..=columns.len()).map(|place| found.part(place)).collect();
        let mut hasher = Xxh3Default::new();
        let is_told_apart = |place: &usize| columns.get(*place).is_none_or(|column| column.is_projected);
        (0..parts.len()).filter(is_told_apart).for_each(|place| hasher.update(parts[place]));
        if self.settled.contains(&hasher.digest128()) {
            return Ok(false);
        }
        let stored = self.fetch(found).await?;
        let first = self
            .plan
            .first_position(&IndexedValues::of(&stored.entity.key, &stored.entity.properties)?, &parts);
        if first.as_ref().is_none_or(|first| *first <= found.position) {
            if self.settled.len() >= SETTLED_MAX {
                self.settled.clear();
            }
            self.settled.insert(hasher.digest128());
        }
        pace(stored.footprint_bytes()).await;
        found.entity = Some(stored.into());
        Ok(first.as_ref() == Some(&found.position))
    }

    fn pass(&mut self, found: &Match, is_result: bool) {
        match self.plan.shape.distinct_columns.and_then(|count| found.part_ends.get(count - 1)) {
            Some(&end) if is_result => self.unseen = ordered::past(&found.position[..end]),
            _ => {
                self.unseen.clone_from(&found.position);
                self.unseen.push(0);
            }
        }
    }

    async fn fetch(&mut self, found: &Match) -> Result<Versioned> {
        self.cost.entities += 1;
        let cell = self.view.fetch(&self.plan.query.namespace, found.path()).await?;
        Ok(Versioned::decode(self.key_of(found)?, &cell)?)
    }

    fn key_of(&self, found: &Match) -> Result<Key> {
        let path = ordered::read_path(found.path()).ok_or_else(damaged_row)?;
        Ok(Key { namespace: self.plan.query.namespace.clone(), path, ..Key::default() })
    }
}

impl Match {
    /// A column's part of the position, or the path after the last.
    fn part(&self, place: usize) -> &[u8] {
        let start = place.checked_sub(1).map_or(0, |previous| self.part_ends[previous]);
        &self.position[start..self.part_ends.get(place).copied().unwrap_or(self.position.len())]
    }

    fn path(&self) -> &[u8] {
        self.part(self.part_ends.len())
    }

    /// The same match, without the entity's weight.
    pub fn bare(&self) -> Self {
        Self {
            position: self.position.clone(),
            part_ends: self.part_ends.clone(),
            flags: self.flags.clone(),
            entity: None,
        }
    }
}

impl Walk<'_> {
    /// Either matches, or moves to where the next match might be: one round of the zigzag.
    async fn advance(&mut self, view: &View<'_>, plan: &Plan<'_>, cost: &mut Cost) -> Result<()> {
        if let (Some(key), Cow::Borrowed(_)) = (&self.route.only_key, &self.allowed) {
            return Box::pin(self.narrow_to(key, view, plan, cost)).await;
        }
        let (template, allowed) = (&self.route.template, &self.allowed);
        let (leader, others) = self.scanners.split_first_mut().expect("a route has a source");
        let wanted = template.row_ending(&self.position);
        if Metadata::of(plan.query).is_some() {
            // Its positions are too coarse to say where in a gap it has got to.
            leader.seek_across_gaps(view, &wanted, cost).await?;
        }
        let ending = match leader.seek(view, &wanted, cost).await? {
            Next::Row(ending) => ending,
            elsewhere => {
                self.position = position_of(self.route, elsewhere);
                return Ok(());
            }
        };
        self.position = template.position(ending);

        let part_ends = plan.part_ends(&self.position)?;
        let mut start = 0;
        for (allowed, &end) in allowed.iter().zip(part_ends.iter().chain([&self.position.len()])) {
            let (before, part) = self.position[..end].split_at(start);
            self.position = match allowed.next_from(part) {
                Some(next) if next == part => {
                    start = end;
                    continue;
                }
                Some(next) => [before, next].concat(),
                None => ordered::past(before),
            };
            return Ok(());
        }
        for other in others {
            match other.seek(view, ending, cost).await? {
                Next::Row(same) if same == ending => (),
                elsewhere => {
                    self.position = position_of(self.route, elsewhere);
                    return Ok(());
                }
            }
        }
        self.matched = Some(part_ends);
        Ok(())
    }

    async fn narrow_to(
        &mut self,
        key: &Key,
        view: &View<'_>,
        plan: &Plan<'_>,
        cost: &mut Cost,
    ) -> Result<()> {
        cost.entities += 1;
        let found = view.lookup(std::slice::from_ref(key)).await?.remove(0);
        let values = found.map(|found| IndexedValues::of(key, &found.entity.properties)).transpose()?;
        for (column, allowed) in plan.shape.columns.iter().zip(self.allowed.to_mut()) {
            let held = values.iter().flat_map(|values| values.get(column.property));
            allowed.keep_only(held.map(|(value, _)| ordered::along(column.direction, value)));
        }
        if self.allowed.iter().any(|allowed| allowed.span().is_none()) {
            self.position = ordered::END.into();
        }
        Ok(())
    }

    fn flags(&self) -> Result<Vec<Flags>> {
        let read = |place: &Option<(usize, usize)>| match *place {
            Some((source, column)) => Ok(Flags::read(self.scanners[source].cell().value(), column)?),
            None => Ok(Flags::default()),
        };
        self.route.flags.iter().map(read).collect()
    }
}

fn position_of(route: &Route, next: Next) -> Vec<u8> {
    match next {
        Next::Row(ending) | Next::Gap(ending) => route.template.position(ending),
        Next::End => ordered::END.into(),
    }
}
