//! The calls of the table-admin API.

use gale_services::tables::{Alteration, Granularity, RowRange, Schema};

use super::framing::Reply;
use super::names::{instance_of, table_of};
use super::proto::admin as proto;
use super::proto::admin::drop_row_range_request::Target;
use super::proto::admin::modify_column_families_request::Modification;
use super::proto::admin::modify_column_families_request::modification::Mod;
use super::proto::admin::table::{TimestampGranularity, View};
use super::schemas::{read_family, read_rule, write_table};
use crate::status::{invalid, of_service};
use crate::{Projects, Result, Status};

/// There is one copy of a table as far as a client can see, so every write is already everywhere.
const CONSISTENCY_TOKEN: &str = "consistent";

pub async fn create_table(projects: &dyn Projects, request: proto::CreateTableRequest) -> Result<Reply> {
    let (tables, table) = (instance_of(projects, &request.parent).await?, request.table.unwrap_or_default());
    if table.deletion_protection
        || table.change_stream_config.is_some()
        || table.automated_backup_config.is_some()
    {
        return Err(Status::unimplemented(
            "a table cannot have deletion protection, a change stream or a backup policy",
        ));
    }
    let granularity = match table.granularity() {
        TimestampGranularity::Micros => Granularity::Microseconds,
        _ => Granularity::Milliseconds,
    };
    let families = table
        .column_families
        .into_iter()
        .map(|(name, family)| read_family(name, family).map(Alteration::AddFamily));
    let families = families.collect::<Result<Vec<_>>>()?;
    let splits = request.initial_splits.into_iter().map(|split| split.key.into()).collect();
    let schema =
        tables.create(&request.table_id, granularity, &families, splits).await.map_err(of_service)?;
    Ok(Reply::one(write_table(
        format!("{}/tables/{}", request.parent, request.table_id),
        &schema,
        View::SchemaView,
    )))
}

pub async fn get_table(projects: &dyn Projects, request: proto::GetTableRequest) -> Result<Reply> {
    let view = if request.view() == View::Unspecified { View::SchemaView } else { request.view() };
    let schema = schema_of(projects, &request.name).await?;
    Ok(Reply::one(write_table(request.name, &schema, view)))
}

pub async fn list_tables(projects: &dyn Projects, request: proto::ListTablesRequest) -> Result<Reply> {
    let mut all = instance_of(projects, &request.parent).await?.list().await.map_err(of_service)?;
    all.retain(|(name, _)| *name > request.page_token);
    let count = match request.page_size {
        0 => all.len(),
        size => {
            all.len().min(size.try_into().map_err(|_| invalid(format!("a page cannot have {size} tables")))?)
        }
    };
    let next_page_token = if count < all.len() { all[count - 1].0.clone() } else { String::new() };
    let write = |(name, schema): &(String, Schema)| {
        write_table(format!("{}/tables/{name}", request.parent), schema, request.view())
    };
    Ok(Reply::one(proto::ListTablesResponse {
        tables: all[..count].iter().map(write).collect(),
        next_page_token,
    }))
}

pub async fn delete_table(projects: &dyn Projects, request: proto::DeleteTableRequest) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.name).await?;
    tables.drop(table).await.map(Reply::one).map_err(of_service)
}

pub async fn modify_column_families(
    projects: &dyn Projects,
    request: proto::ModifyColumnFamiliesRequest,
) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.name).await?;
    if request.modifications.is_empty() {
        return Err(invalid("there must be at least one modification"));
    }
    let alterations = request.modifications.into_iter().map(read_modification).collect::<Result<_>>()?;
    let schema = tables.alter(table, alterations).await.map_err(of_service)?;
    Ok(Reply::one(write_table(request.name, &schema, View::SchemaView)))
}

fn read_modification(Modification { id, r#mod, update_mask }: Modification) -> Result<Alteration> {
    match r#mod {
        Some(Mod::Create(family)) => read_family(id, family).map(Alteration::AddFamily),
        Some(Mod::Update(_))
            if update_mask.is_some_and(|mask| mask.paths.iter().any(|path| path != "gc_rule")) =>
        {
            Err(invalid("only a family's `gc_rule` can be updated"))
        }
        Some(Mod::Update(family)) => Ok(Alteration::SetRule { family: id, rule: read_rule(family.gc_rule)? }),
        Some(Mod::Drop(true)) => Ok(Alteration::DropFamily(id)),
        _ => Err(invalid("a modification must create, update or drop a family")),
    }
}

pub async fn drop_row_range(projects: &dyn Projects, request: proto::DropRowRangeRequest) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.name).await?;
    let rows = match &request.target {
        Some(Target::RowKeyPrefix(prefix)) if !prefix.is_empty() => RowRange::prefixed(prefix),
        Some(Target::DeleteAllDataFromTable(true)) => RowRange::default(),
        Some(Target::DeleteAllDataFromTable(false)) => RowRange { start: vec![], end: Some(vec![]) },
        _ => return Err(invalid("give a prefix that is not empty, or ask for all data to be deleted")),
    };
    tables.delete_rows(table, &rows).await.map(Reply::one).map_err(of_service)
}

pub async fn generate_consistency_token(
    projects: &dyn Projects,
    request: proto::GenerateConsistencyTokenRequest,
) -> Result<Reply> {
    schema_of(projects, &request.name).await?;
    Ok(Reply::one(proto::GenerateConsistencyTokenResponse { consistency_token: CONSISTENCY_TOKEN.into() }))
}

pub async fn check_consistency(
    projects: &dyn Projects,
    request: proto::CheckConsistencyRequest,
) -> Result<Reply> {
    schema_of(projects, &request.name).await?;
    if request.consistency_token != CONSISTENCY_TOKEN {
        return Err(invalid("the token is not from GenerateConsistencyToken"));
    }
    Ok(Reply::one(proto::CheckConsistencyResponse { consistent: true }))
}

async fn schema_of(projects: &dyn Projects, name: &str) -> Result<Schema> {
    let (tables, table) = table_of(projects, name).await?;
    tables.describe(table).await.map_err(of_service)
}
