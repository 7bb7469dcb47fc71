//! Those of Cloud Bigtable, where it has one.

pub const KEY_BYTES_MAX: usize = 4096;
pub const QUALIFIER_BYTES_MAX: usize = 16 << 10;
pub const VALUE_BYTES_MAX: usize = 100 << 20;
pub const MUTATIONS_MAX: usize = 100_000;
pub const RANGES_MAX: usize = 100_000;
/// Of one change to a row, and of what one read gives of a row. Either fits a message between nodes.
pub const ROW_BYTES_MAX: usize = 120 << 20;

pub const FILTER_BYTES_MAX: usize = 20_480;
pub const FILTER_DEPTH_MAX: usize = 20;
/// Each is a pass over the row.
pub const CONDITIONS_MAX: usize = 100;
pub const LABEL_BYTES_MAX: usize = 15;
/// Of those that are not plain text. Each has a cache.
pub const PATTERNS_MAX: usize = 256;
/// Each interleave in a chain can multiply them.
pub const COPIES_OF_A_CELL_MAX: usize = 256;

pub const FAMILIES_MAX: usize = 100;
pub const GROUPS_MAX: usize = 16;
pub const NAME_BYTES_MAX: usize = 64;
pub const BLOCK_BYTES: std::ops::RangeInclusive<u32> = 1 << 10..=1 << 20;
pub const GC_RULE_PARTS_MAX: usize = 64;
pub const INITIAL_SPLITS_MAX: usize = 256;
