//! Google's Python clients, and the system tests that Google runs against Cloud Datastore and Cloud Bigtable.

use std::collections::BTreeSet;
use std::path::PathBuf;

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor};
use tokio::process::Command;

use crate::support::datastore::*;
use crate::support::*;

const PYTEST: [&str; 5] = ["-m", "pytest", "-q", "-p", "no:cacheprovider"];
const DATASTORE_TESTS: u32 = 157;
/// The others skip themselves on any emulator.
const BIGTABLE_TESTS: u32 = 166;

/// In the folder of that product's package.
fn python(product: &str, arguments: &[&str]) -> Command {
    let folder =
        PathBuf::from(std::env::var_os("GALE_GOOGLE_CLIENT").expect("run this with `make test-system`"));
    let mut python = Command::new(folder.join("venv/bin/python"));
    python.args(arguments).current_dir(folder.join(product)).kill_on_drop(true);
    python
}

async fn printed_by(command: &mut Command) -> Vec<u8> {
    let output = command.output().await.unwrap();
    let show = String::from_utf8_lossy;
    assert!(output.status.success(), "{command:?} failed:\n{}{}", show(&output.stdout), show(&output.stderr));
    output.stdout
}

fn passed_in(report: &str) -> u32 {
    let summary = report.lines().last().unwrap();
    summary.split_once(" passed").and_then(|(count, _)| count.parse().ok()).expect(summary)
}

async fn pass_the_suite(transport: &[(&str, &str)]) {
    let emulator = Emulator::start(&[]).await;
    let run = async |arguments: &[&str]| {
        let mut python = python("datastore", arguments);
        python.env("DATASTORE_EMULATOR_HOST", emulator.url.trim_start_matches("http://"));
        python
            .envs([("GOOGLE_CLOUD_PROJECT", "test"), ("DATASTORE_DATASET", "test")])
            .envs(transport.iter().copied());
        String::from_utf8(printed_by(&mut python).await).unwrap()
    };
    let mut passed = 0;
    // Each half deletes entities that the other needs.
    for (seeds, half) in [(&[][..], "not named-db"), (&["--uuid", "--timestamps"], "named-db")] {
        run(&[&["tests/system/utils/populate_datastore.py"], seeds].concat()).await;
        passed += passed_in(&run(&[&PYTEST[..], &["tests/system", "-k", half]].concat()).await);
    }
    assert_eq!(passed, DATASTORE_TESTS);
}

#[tokio::test]
async fn googles_suite_passes_over_grpc() {
    pass_the_suite(&[]).await
}

#[tokio::test]
async fn googles_suite_passes_over_http() {
    pass_the_suite(&[("GOOGLE_CLOUD_DISABLE_GRPC", "true")]).await
}

#[tokio::test]
async fn the_manuals_client_reaches_an_app_on_a_node() {
    let node = Node::start().await;
    node.deploy("shop", &App::of("plain", ""), &[]).await.unwrap();
    let program = python_in("docs/datastore-api.md").replace("http://127.0.0.1:8081", &node.api_url);
    printed_by(python("datastore", &["-c", &program]).env("GALE_TOKEN", node.token.trim())).await;
    assert_eq!(node.api("shop").ids("SELECT * FROM Task").await.unwrap().len(), 1);
}

#[tokio::test]
async fn googles_bigtable_suite_passes() {
    let emulator = Emulator::start(&[]).await;
    let files = [
        "tests/system/v2_client",
        "tests/system/data/test_system_async.py",
        "tests/system/data/test_system_autogen.py",
    ];
    let mut python = python("bigtable", &[&PYTEST[..], &files].concat());
    python
        .env("BIGTABLE_EMULATOR_HOST", emulator.url.trim_start_matches("http://"))
        .env("GOOGLE_CLOUD_PROJECT", "test");
    assert_eq!(passed_in(str::from_utf8(&printed_by(&mut python).await).unwrap()), BIGTABLE_TESTS);
}

#[tokio::test]
async fn the_manuals_bigtable_client_reaches_an_app_with_its_token() {
    let node = Node::serving("", App::of("plain", "")).await;
    node.api("app").shell("create 'readings', 'air'").await.unwrap();
    let made = node.gale("tokens create --read readings --write readings:air").await.unwrap();
    let program = python_in("docs/bigtable-api.md")
        .replace("127.0.0.1:8081", node.api_url.trim_start_matches("http://"));
    let mut python = python("bigtable", &["-c", &program.replace("weather", "app")]);
    assert_eq!(printed_by(python.env("GALE_TOKEN", made.lines().last().unwrap())).await, b"b'21.5'\n");
}

fn python_in(page: &str) -> String {
    let manual = std::fs::read_to_string(workspace().join(page)).unwrap();
    manual.split_once("```python\n").unwrap().1.split_once("```").unwrap().0.into()
}

#[tokio::test]
async fn our_schemas_are_those_of_googles_clients() {
    let dump = "
import sys
from google.cloud import bigtable_admin_v2, bigtable_v2, datastore_v1
from google.protobuf.descriptor_pb2 import FileDescriptorSet
files = {}
def add(file):
    for needed in file.dependencies:
        add(needed)
    files[file.name] = FileDescriptorSet(file=[{}])
    file.CopyToProto(files[file.name].file[0])
for message in datastore_v1.LookupRequest, bigtable_v2.ReadRowsRequest, bigtable_admin_v2.GetTableRequest:
    add(message.pb().DESCRIPTOR.file)
sys.stdout.buffer.write(b''.join(file.SerializeToString() for file in files.values()))";
    let theirs = DescriptorPool::decode(&*printed_by(&mut python("datastore", &["-c", dump])).await).unwrap();
    let ours = DescriptorPool::decode(&*gale_wire::json::schema()).unwrap();
    let fields = |pool: &DescriptorPool, packages: &[&str]| {
        let own = pool.all_messages().filter(|message| packages.contains(&message.package_name()));
        own.flat_map(|message| describe(&message)).collect::<BTreeSet<_>>()
    };
    // JSON needs all of Datastore's.
    let [all, known] = [&theirs, &ours].map(|pool| fields(pool, &["google.datastore.v1", "google.type"]));
    let all: BTreeSet<_> =
        all.into_iter().filter(|field| !field.starts_with("Date.") && !field.starts_with("Expr.")).collect();
    assert!(all.len() > 150);
    assert!(all == known, "{:#?}", all.symmetric_difference(&known).collect::<Vec<_>>());
    for packages in [&["google.bigtable.v2", "google.rpc"][..], &["google.bigtable.admin.v2"]] {
        let [all, used] = [&theirs, &ours].map(|pool| fields(pool, packages));
        assert!(used.len() > 40 && used.is_subset(&all), "{:#?}", used.difference(&all).collect::<Vec<_>>());
    }
}

/// A line for each field, with all that decides how it is read and written.
fn describe(message: &MessageDescriptor) -> Vec<String> {
    let line = |field: FieldDescriptor| {
        let kind = match field.kind() {
            Kind::Message(inner) => inner.name().into(),
            Kind::Enum(inner) => inner
                .values()
                .map(|value| format!("{}={} ", value.name(), value.number()))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            scalar => format!("{scalar:?}"),
        };
        let group = field.containing_oneof().map(|group| group.name().to_owned());
        // The Python client puts an underscore after a name that is a keyword there.
        let name = field.name().trim_end_matches('_');
        format!("{}.{name} = {}: {:?} {kind} {group:?}", message.name(), field.number(), field.cardinality())
    };
    message.fields().map(line).collect()
}
