//! Compiles the schemas, and makes Rust types of Bigtable's. It needs no protoc.

use std::path::Path;

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    let bigtable = ["bigtable.proto", "bigtable_admin.proto"];
    let mut config = prost_build::Config::new();
    config.bytes(["."]).btree_map(["."]).compile_fds(protox::compile(bigtable, ["schema"])?)?;
    let all = protox::compile(["datastore.proto"].into_iter().chain(bigtable), ["schema"])?;
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("schema.bin"), all.encode_to_vec())?)
}
