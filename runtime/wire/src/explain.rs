//! What `explain_options` asks for, in the words that Google uses.

use std::time::Duration;

use gale_entities::{Cost, Direction, IndexDefinition, KEY_PROPERTY};
use prost_types::Struct;

use crate::proto;

/// What one batch took.
pub struct Execution {
    pub results: usize,
    pub duration: Duration,
    pub cost: Cost,
}

pub fn metrics(indexes: &[IndexDefinition], execution: Option<Execution>) -> proto::ExplainMetrics {
    let statistics = |Execution { results, duration, cost }| {
        let billing = object([("documents_billable", results.to_string().into())]);
        proto::ExecutionStats {
            results_returned: results as i64,
            execution_duration: duration.try_into().ok(),
            read_operations: results.max(1) as i64,
            debug_stats: Some(object([
                ("billing_details", billing.fields.into()),
                ("documents_scanned", cost.entities.to_string().into()),
                ("index_entries_scanned", cost.index_entries.to_string().into()),
            ])),
        }
    };
    proto::ExplainMetrics {
        plan_summary: Some(proto::PlanSummary { indexes_used: indexes.iter().map(describe).collect() }),
        execution_stats: execution.map(statistics),
    }
}

fn describe(index: &IndexDefinition) -> Struct {
    let column = |property: &str, direction| {
        let name = if property == KEY_PROPERTY { "__name__" } else { property };
        format!("{name} {}", if direction == Direction::Ascending { "ASC" } else { "DESC" })
    };
    let mut columns: Vec<_> =
        index.properties.iter().map(|order| column(&order.property, order.direction)).collect();
    if index.properties.iter().all(|order| order.property != KEY_PROPERTY) {
        columns.push(column(KEY_PROPERTY, Direction::Ascending));
    }
    let scope = if index.ancestor { "Includes ancestors" } else { "Collection group" };
    object([("query_scope", scope.into()), ("properties", format!("({})", columns.join(", ")).into())])
}

fn object<const N: usize>(fields: [(&str, prost_types::Value); N]) -> Struct {
    Struct { fields: fields.map(|(name, value)| (name.into(), value)).into() }
}
