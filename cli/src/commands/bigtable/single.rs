//! The single commands, each as the shell's statement that does the same. In a row, column or value,
//! `\xNN` is any byte.

use anyhow::{Result, ensure};
use gale_runtime::api::{Statement, Term};

use super::escapes::unescape;
use crate::prompt;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tables
    List,
    /// Create a table. The options hold for each of its families
    Create {
        table: String,
        #[arg(required = true)]
        families: Vec<String>,
        #[command(flatten)]
        settings: FamilySettings,
        /// Start with a tablet at this row
        #[arg(long, value_name = "ROW")]
        split: Vec<String>,
        /// Take timestamps that are not whole milliseconds
        #[arg(long)]
        microseconds: bool,
    },
    /// Show a table's families
    Describe { table: String },
    /// Add a family, change its settings, or drop it
    Alter {
        table: String,
        family: String,
        #[command(flatten)]
        settings: FamilySettings,
        /// Drop the family, with all its cells
        #[arg(long, conflicts_with = "FamilySettings")]
        drop: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Delete a table, with all its rows
    Drop {
        table: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Write a cell. In a row, column or value, \xNN is any byte
    Put {
        table: String,
        row: String,
        #[arg(value_name = "FAMILY:QUALIFIER")]
        column: String,
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// In milliseconds since 1970 [default: now]
        #[arg(long, value_name = "TIME")]
        timestamp: Option<String>,
    },
    /// Show a row
    Get {
        table: String,
        row: String,
        #[command(flatten)]
        cells: Cells,
    },
    /// Show rows in order
    Scan(Rows),
    /// Count rows
    Count(Rows),
    /// Delete a row, a family of it, a column, or one version
    Delete {
        table: String,
        row: String,
        #[arg(value_name = "FAMILY[:QUALIFIER]")]
        column: Option<String>,
        /// Only the version at this time, in milliseconds since 1970
        #[arg(long, value_name = "TIME", requires = "column")]
        timestamp: Option<String>,
    },
    /// Add to a counter, and show it
    Incr {
        table: String,
        row: String,
        #[arg(value_name = "FAMILY:QUALIFIER")]
        column: String,
        #[arg(default_value_t = 1, allow_negative_numbers = true)]
        amount: i64,
    },
    /// Write a table's memtables out as SSTables
    Flush { table: String },
    /// Write a table again, without deleted and expired cells
    #[command(alias = "major_compact")]
    MajorCompact { table: String },
    /// Split a table at a row, or each of its tablets in the middle
    Split { table: String, row: Option<String> },
}

#[derive(clap::Args)]
pub struct FamilySettings {
    /// How many versions of a column it keeps, or `all` [default for a new family: 1]
    #[arg(long, value_name = "COUNT")]
    versions: Option<String>,
    /// How long it keeps a version, such as `30d`, or `forever`
    #[arg(long, value_name = "TIME")]
    ttl: Option<String>,
    /// How many versions it keeps beyond that time
    #[arg(long, value_name = "COUNT")]
    min_versions: Option<String>,
    /// Make it a family of integers that are joined as they are added
    #[arg(long, value_parser = ["sum", "min", "max"])]
    aggregate: Option<String>,
    /// Its locality group, which the next three options are for [default with those: its own]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[arg(long, value_parser = ["lz4", "deflate", "none"])]
    compression: Option<String>,
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    in_memory: Option<String>,
    #[arg(long, value_name = "BYTES")]
    block_size: Option<String>,
}

#[derive(clap::Args)]
pub struct Cells {
    /// Only this family or column
    #[arg(long, value_name = "FAMILY[:QUALIFIER]")]
    column: Vec<String>,
    /// How many versions of each column, or `all` [default: 1]
    #[arg(long, value_name = "COUNT")]
    versions: Option<String>,
    /// In HBase's filter language, such as "ValueFilter(=, 'substring:gale')"
    #[arg(long)]
    filter: Option<String>,
}

#[derive(clap::Args)]
pub struct Rows {
    table: String,
    /// Only the rows that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// The first row
    #[arg(long, value_name = "ROW")]
    start: Option<String>,
    /// The row before which it stops
    #[arg(long, value_name = "ROW")]
    stop: Option<String>,
    /// Go from higher keys to lower
    #[arg(long)]
    reverse: bool,
    #[arg(long, value_name = "ROWS")]
    limit: Option<String>,
    #[command(flatten)]
    cells: Cells,
}

impl Command {
    pub fn into_statement(self) -> Result<Statement> {
        let (verb, arguments) = match self {
            Self::List => ("list", vec![]),
            Self::Create { table, families, settings, split, microseconds } => {
                let of_table = [
                    ("SPLITS", Some(Term::List(texts(split)))),
                    ("GRANULARITY", microseconds.then(|| text("MICROS"))),
                ];
                let families = families.iter().map(|family| settings.of(family));
                ("create", [text(table)].into_iter().chain(families).chain([map(of_table)]).collect())
            }
            Self::Describe { table } => ("describe", texts([table])),
            Self::Alter { table, family, drop: true, yes, .. } => {
                confirm(yes, &format!("the family {family} of {table}"), &family)?;
                ("alter", vec![text(table), map([("delete", Some(text(family)))])])
            }
            Self::Alter { table, family, settings, .. } => ("alter", vec![text(table), settings.of(&family)]),
            Self::Drop { table, yes } => {
                confirm(yes, &format!("the table {table}"), &table).map(|()| ("drop", texts([table])))?
            }
            Self::Put { table, row, column, value, timestamp } => {
                ("put", texts([table, row, column, value].into_iter().chain(timestamp)))
            }
            Self::Get { table, row, cells } => ("get", vec![text(table), text(row), map(cells.options())]),
            Self::Scan(rows) => ("scan", rows.arguments()),
            Self::Count(rows) => ("count", rows.arguments()),
            Self::Delete { table, row, column, timestamp } => {
                ("delete", texts([table, row].into_iter().chain(column).chain(timestamp)))
            }
            Self::Incr { table, row, column, amount } => {
                ("incr", texts([table, row, column, amount.to_string()]))
            }
            Self::Flush { table } => ("flush", texts([table])),
            Self::MajorCompact { table } => ("major_compact", texts([table])),
            Self::Split { table, row } => ("split", texts([table].into_iter().chain(row))),
        };
        Ok(Statement { verb: verb.into(), arguments, resume: None })
    }
}

impl FamilySettings {
    fn of(&self, family: &str) -> Term {
        let settings = [
            ("VERSIONS", &self.versions),
            ("TTL", &self.ttl),
            ("MIN_VERSIONS", &self.min_versions),
            ("AGGREGATE", &self.aggregate),
            ("GROUP", &self.group),
            ("COMPRESSION", &self.compression),
            ("IN_MEMORY", &self.in_memory),
            ("BLOCKSIZE", &self.block_size),
        ];
        map(settings
            .map(|(key, value)| (key, value.as_ref().map(text)))
            .into_iter()
            .chain([("NAME", Some(text(family)))]))
    }
}

impl Cells {
    fn options(self) -> [(&'static str, Option<Term>); 3] {
        [
            ("COLUMNS", Some(Term::List(texts(self.column)))),
            ("VERSIONS", self.versions.map(text)),
            ("FILTER", self.filter.map(text)),
        ]
    }
}

impl Rows {
    fn arguments(self) -> Vec<Term> {
        let rows = [
            ("ROWPREFIXFILTER", self.prefix),
            ("STARTROW", self.start),
            ("STOPROW", self.stop),
            ("LIMIT", self.limit),
        ];
        let rows = rows.into_iter().map(|(key, value)| (key, value.map(text)));
        vec![
            text(self.table),
            map(rows.chain([("REVERSED", Some(Term::Flag(self.reverse)))]).chain(self.cells.options())),
        ]
    }
}

fn confirm(yes: bool, what: &str, name: &str) -> Result<()> {
    let question = format!("This deletes {what}, with all its cells. Type its name to go on: ");
    ensure!(yes || prompt::is_answered(&question, name)?, "that is not its name, so nothing was deleted");
    Ok(())
}

fn text(typed: impl AsRef<str>) -> Term {
    Term::Text(unescape(typed.as_ref().as_bytes()))
}

fn texts(typed: impl IntoIterator<Item = String>) -> Vec<Term> {
    typed.into_iter().map(text).collect()
}

fn map(options: impl IntoIterator<Item = (&'static str, Option<Term>)>) -> Term {
    Term::Map(options.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
}
