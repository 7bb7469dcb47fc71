//! Google's Python client, and the system tests that Google runs against Cloud Datastore itself.

use std::collections::BTreeSet;
use std::path::PathBuf;

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor};
use tokio::process::Command;

use crate::support::datastore::*;
use crate::support::*;

const SUITE_TESTS: u32 = 157;

fn python(arguments: &[&str]) -> Command {
    let folder =
        PathBuf::from(std::env::var_os("GALE_GOOGLE_CLIENT").expect("run this with `make test-system`"));
    let mut python = Command::new(folder.join("venv/bin/python"));
    python.args(arguments).current_dir(folder.join("source")).kill_on_drop(true);
    python
}

async fn printed_by(command: &mut Command) -> Vec<u8> {
    let output = command.output().await.unwrap();
    let show = String::from_utf8_lossy;
    assert!(output.status.success(), "{command:?} failed:\n{}{}", show(&output.stdout), show(&output.stderr));
    output.stdout
}

async fn pass_the_suite(transport: &[(&str, &str)]) {
    let emulator = Emulator::start(&[]).await;
    let run = async |arguments: &[&str]| {
        let mut python = python(arguments);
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
        let report = run(&["-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/system", "-k", half]).await;
        let summary = report.lines().last().unwrap();
        passed +=
            summary.split_once(" passed").and_then(|(count, _)| count.parse::<u32>().ok()).expect(summary);
    }
    assert_eq!(passed, SUITE_TESTS);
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
    let manual = std::fs::read_to_string(workspace().join("docs/datastore-api.md")).unwrap();
    let (_, rest) = manual.split_once("```python\n").unwrap();
    let program = rest.split_once("```").unwrap().0.replace("http://127.0.0.1:8081", &node.api_url);
    printed_by(python(&["-c", &program]).env("GALE_TOKEN", node.token.trim())).await;
    assert_eq!(node.api("shop").ids("SELECT * FROM Task").await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_schema_of_our_json_is_that_of_googles_client() {
    let dump = "
import sys
from google.cloud import datastore_v1
from google.protobuf.descriptor_pb2 import FileDescriptorSet
files = {}
def add(file):
    for needed in file.dependencies:
        add(needed)
    files[file.name] = FileDescriptorSet(file=[{}])
    file.CopyToProto(files[file.name].file[0])
add(datastore_v1.LookupRequest.pb().DESCRIPTOR.file)
sys.stdout.buffer.write(b''.join(file.SerializeToString() for file in files.values()))";
    let theirs = DescriptorPool::decode(&*printed_by(&mut python(&["-c", dump])).await).unwrap();
    let ours = DescriptorPool::decode(&*gale_wire::json::schema()).unwrap();
    let [theirs, ours] = [theirs, ours].map(|pool| {
        let own = pool.all_messages().filter(|message| message.package_name() != "google.protobuf");
        own.flat_map(|message| describe(&message)).collect::<BTreeSet<_>>()
    });
    assert!(theirs.len() > 150);
    assert!(ours == theirs, "{:#?}", ours.symmetric_difference(&theirs).collect::<Vec<_>>());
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
