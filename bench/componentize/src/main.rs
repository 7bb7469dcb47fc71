//! Turns the core module on standard input into a component, for `wasmtime serve`.

use std::io::{Read, Write};

fn main() -> anyhow::Result<()> {
    let mut module = Vec::new();
    std::io::stdin().read_to_end(&mut module)?;
    let component = wit_component::ComponentEncoder::default().module(&module)?.encode()?;
    Ok(std::io::stdout().write_all(&component)?)
}
