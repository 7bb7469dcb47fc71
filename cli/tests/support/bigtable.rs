//! Cloud Bigtable's API over gRPC, and `gale bigtable`.

use bytes::Bytes;
use gale_wire::bigtable::proto::{self, admin, mutation, read_rows_response::cell_chunk, row_filter};
use prost::Message;
use tokio::process::Command;
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming};

use super::datastore::Api;
use super::{gale, run};

/// A row's key, the column, the timestamp and the value.
pub type Cell = (Bytes, String, i64, Vec<u8>);

/// One instance of one project, over one connection.
#[derive(Clone)]
pub struct Tables {
    channel: Channel,
    pub instance: String,
    pub token: Option<String>,
}

impl Api {
    pub async fn tables(&self) -> Tables {
        let channel = Endpoint::new(self.url.clone()).unwrap().connect().await.unwrap();
        Tables {
            channel,
            instance: format!("projects/{}/instances/default", self.project),
            token: self.token.clone(),
        }
    }

    /// `gale bigtable`, for this project.
    pub fn bigtable(&self, arguments: &[&str]) -> Command {
        let mut command = gale("/nonexistent".as_ref());
        command.args(["bigtable", "--server", &self.url, "--app", &self.project]).args(arguments);
        command.envs(self.token.iter().map(|token| ("GALE_TOKEN", token)));
        command
    }

    /// What the commands print, with single spaces.
    pub async fn shell(&self, commands: &str) -> Result<String, String> {
        let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        run(&mut self.bigtable(&["shell", "-e", commands]))
            .await
            .map(|printed| printed.lines().map(tidy).collect())
    }
}

impl Tables {
    pub fn name(&self, table: &str) -> String {
        format!("{}/tables/{table}", self.instance)
    }

    pub async fn stream<A>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<Streaming<A>, Status>
    where
        A: Message + Default + 'static,
    {
        let service =
            match method.ends_with("Row") || ["ReadRows", "MutateRows", "SampleRowKeys"].contains(&method) {
                true => "v2.Bigtable",
                false => "admin.v2.BigtableTableAdmin",
            };
        let (mut grpc, mut request) = (
            tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX),
            tonic::Request::new(request),
        );
        if let Some(token) = &self.token {
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {}", token.trim()).parse().unwrap());
        }
        grpc.ready().await.unwrap();
        let path = format!("/google.bigtable.{service}/{method}").parse().unwrap();
        Ok(grpc.server_streaming(request, path, tonic_prost::ProstCodec::default()).await?.into_inner())
    }

    pub async fn call<A: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<A, Status> {
        Ok(self.stream(method, request).await?.message().await?.unwrap())
    }

    pub async fn create(&self, table: &str, families: &[&str]) -> Result<admin::Table, Status> {
        let column_families =
            families.iter().map(|family| (family.to_string(), Default::default())).collect();
        let (parent, table_id, table) = (
            self.instance.clone(),
            table.into(),
            Some(admin::Table { column_families, ..Default::default() }),
        );
        self.call(
            "CreateTable",
            admin::CreateTableRequest { parent, table_id, table, initial_splits: vec![] },
        )
        .await
    }

    pub async fn mutate(
        &self,
        table: &str,
        key: impl AsRef<[u8]>,
        mutations: Vec<proto::Mutation>,
    ) -> Result<(), Status> {
        let row_key = Bytes::copy_from_slice(key.as_ref());
        self.call("MutateRow", proto::MutateRowRequest { table_name: self.name(table), row_key, mutations })
            .await
    }

    pub async fn increment(
        &self,
        table: &str,
        key: &'static str,
        family: &str,
    ) -> Result<proto::Cell, Status> {
        let rule = Some(proto::read_modify_write_rule::Rule::IncrementAmount(1));
        let rules = vec![proto::ReadModifyWriteRule {
            family_name: family.into(),
            column_qualifier: "q".into(),
            rule,
        }];
        let request =
            proto::ReadModifyWriteRowRequest { table_name: self.name(table), row_key: key.into(), rules };
        let response: proto::ReadModifyWriteRowResponse = self.call("ReadModifyWriteRow", request).await?;
        Ok(response.row.unwrap().families[0].columns[0].cells[0].clone())
    }

    pub fn all_of(&self, table: &str) -> proto::ReadRowsRequest {
        proto::ReadRowsRequest { table_name: self.name(table), ..Default::default() }
    }

    /// It holds the chunks to the API's rules.
    pub async fn read(&self, request: proto::ReadRowsRequest) -> Result<Vec<Cell>, Status> {
        let mut responses = self.stream::<proto::ReadRowsResponse>("ReadRows", request).await?;
        let (mut cells, mut is_in_row, mut key, (mut family, mut qualifier)) =
            (Vec::new(), false, Bytes::new(), Default::default());
        while let Some(response) = responses.message().await? {
            for (index, chunk) in response.chunks.into_iter().enumerate() {
                assert_eq!(chunk.row_key.is_empty(), is_in_row && index > 0);
                assert!(!is_in_row || index > 0 || chunk.row_key == key);
                assert!(is_in_row || chunk.family_name.is_some());
                assert!(chunk.family_name.is_none() || chunk.qualifier.is_some());
                key = if is_in_row { key } else { chunk.row_key };
                (family, qualifier) =
                    (chunk.family_name.unwrap_or(family), chunk.qualifier.unwrap_or(qualifier));
                cells.push((
                    key.clone(),
                    format!("{family}:{}", qualifier.escape_ascii()),
                    chunk.timestamp_micros,
                    chunk.value.into(),
                ));
                is_in_row = chunk.row_status != Some(cell_chunk::RowStatus::CommitRow(true));
            }
        }
        assert!(!is_in_row);
        Ok(cells)
    }

    pub async fn filtered(&self, table: &str, kind: row_filter::Filter) -> Result<Vec<Cell>, Status> {
        self.read(proto::ReadRowsRequest {
            filter: Some(proto::RowFilter { filter: Some(kind) }),
            ..self.all_of(table)
        })
        .await
    }
}

pub fn set(column: &str, timestamp_micros: i64, value: impl Into<Bytes>) -> proto::Mutation {
    let (family, qualifier) = column.split_once(':').unwrap();
    let (family_name, column_qualifier) = (family.into(), qualifier.to_owned().into());
    of_kind(mutation::Mutation::SetCell(mutation::SetCell {
        family_name,
        column_qualifier,
        timestamp_micros,
        value: value.into(),
    }))
}

pub fn delete_row() -> proto::Mutation {
    of_kind(mutation::Mutation::DeleteFromRow(Default::default()))
}

pub fn of_kind(kind: mutation::Mutation) -> proto::Mutation {
    proto::Mutation { mutation: Some(kind), timestamp_origin: 0 }
}

pub fn keys(cells: &[Cell]) -> Vec<&str> {
    cells.chunk_by(|left, right| left.0 == right.0).map(|row| str::from_utf8(&row[0].0).unwrap()).collect()
}
