//! Cargo does not know that the console's files are included.

fn main() {
    println!("cargo::rerun-if-changed=console");
}
