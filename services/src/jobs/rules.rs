//! What a launch must keep to.

use std::collections::HashSet;
use std::time::Duration;

use super::{Call, Description, Launch, Shape, Source};
use crate::Result;
use crate::error::{quoted, require};

pub const INPUTS_MAX: usize = 10_000;
const ID_CHARS_MAX: usize = 64;
const NAME_BYTES_MAX: usize = 200;
const PARAMS_MAX: usize = 100;
const PARAMS_BYTES_MAX: usize = 64 << 10;
const PARTITIONS_MAX: u32 = 1000;
const TIMEOUT_MAX: Duration = Duration::from_secs(3600);
const ROW_RANGES_MAX: usize = 1000;
const RATE_MIN: f64 = 0.001;

pub fn check_id(id: &str) -> Result<()> {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    require(is_plain && (1..=ID_CHARS_MAX).contains(&id.len()) && !gale_entities::is_reserved(id), || {
        format!("a job's id is 1 to {ID_CHARS_MAX} letters, digits, `-` and `_`, and {} is not", quoted(id))
    })
}

pub fn check_call(Call { id, name, params }: &Call) -> Result<()> {
    check_id(id)?;
    require(name.len() <= NAME_BYTES_MAX, || {
        format!("a job's name may have at most {NAME_BYTES_MAX} bytes")
    })?;
    let size_bytes: usize = params.iter().map(|(name, value)| name.len() + value.len()).sum();
    require(params.len() <= PARAMS_MAX && size_bytes <= PARAMS_BYTES_MAX, || {
        format!("a job may have at most {PARAMS_MAX} parameters, of 64 KiB in all")
    })?;
    let mut seen = HashSet::new();
    params.iter().try_for_each(|(name, _)| {
        require(seen.insert(name), || format!("the parameter {} is given twice", quoted(name)))
    })
}

pub fn check_description(
    Description { source, shape, timeout }: &Description,
    launch: &Launch,
) -> Result<()> {
    let Launch { options, inputs, .. } = launch;
    match source {
        Source::Lines => {
            require(!shape.is_update(), || "an update must read entities".into())?;
            require(!inputs.is_empty() || options.after.is_some(), || {
                "it reads lines, so it needs an input, or a job to come after".into()
            })?;
            require(inputs.len() <= INPUTS_MAX, || format!("it may have at most {INPUTS_MAX} inputs"))?;
        }
        Source::Entities { query, .. } => {
            require(inputs.is_empty(), || "it reads Datastore, so it takes no input file".into())?;
            require(query.nearest.is_none(), || "its query cannot ask for the nearest vectors".into())?;
        }
        Source::Rows { ranges, .. } => {
            require(!shape.is_update(), || "an update must read entities".into())?;
            require(inputs.is_empty(), || "it reads a table, so it takes no input file".into())?;
            require(ranges.len() <= ROW_RANGES_MAX, || {
                format!("it may read at most {ROW_RANGES_MAX} ranges of rows")
            })?;
        }
    }
    if let Shape::MapReduce { partitions: Some(count) } = shape {
        require((1..=PARTITIONS_MAX).contains(count), || {
            format!("it may have 1 to {PARTITIONS_MAX} partitions")
        })?;
    }
    let own_rate = if let Shape::Update { rate } = shape { *rate } else { None };
    require(options.rate.or(own_rate).is_none_or(|rate| rate >= RATE_MIN), || {
        format!("its rate must be at least {RATE_MIN} entities a second")
    })?;
    require(shape.is_update() || !(options.is_dry_run || options.rate.is_some()), || {
        "it is no update, so it has neither a dry run nor a rate".into()
    })?;
    require(timeout.is_none_or(|timeout| !timeout.is_zero() && timeout <= TIMEOUT_MAX), || {
        "its timeout must be above zero, and at most an hour".into()
    })
}
