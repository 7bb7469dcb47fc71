//! `projects/P/instances/I/tables/T`, and whose tables that is.

use gale_services::tables::AppTables;

use crate::api::PROJECT_BYTES_MAX;
use crate::status::invalid;
use crate::{Projects, Result};

pub async fn instance_of(projects: &dyn Projects, name: &str) -> Result<AppTables> {
    let is_id = |id: &str| (1..=PROJECT_BYTES_MAX).contains(&id.len());
    match name.splitn(5, '/').collect::<Vec<_>>()[..] {
        ["projects", project, "instances", instance] if is_id(project) && is_id(instance) => {
            projects.tables(project, instance).await
        }
        _ => Err(invalid(format!(
            "an instance's name is projects/PROJECT/instances/INSTANCE, and not {name:?}"
        ))),
    }
}

/// With the table's own name.
pub async fn table_of<'a>(projects: &dyn Projects, name: &'a str) -> Result<(AppTables, &'a str)> {
    let parts = name.rsplit_once('/').and_then(|(rest, table)| Some((rest.strip_suffix("/tables")?, table)));
    let Some((instance, table)) = parts else {
        let rule = "a table's name is projects/PROJECT/instances/INSTANCE/tables/TABLE";
        return Err(invalid(format!("{rule}, and not {name:?}; Gale has no views")));
    };
    Ok((instance_of(projects, instance).await?, table))
}
