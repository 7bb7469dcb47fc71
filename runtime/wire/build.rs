//! Compiles the schema that JSON is read and written by. It needs no protoc.

use std::path::Path;

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    let mut compiler = protox::Compiler::new(["schema"])?;
    let descriptors = compiler.include_imports(true).open_file("datastore.proto")?.file_descriptor_set();
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("schema.bin"), descriptors.encode_to_vec())?)
}
