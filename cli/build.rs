fn main() {
    // The binary holds a copy of the SDK, and the compiler notices no file that is added to it.
    println!("cargo::rerun-if-changed=../sdk/rust/src");
    println!("cargo::rerun-if-changed=../sdk/wit");
}
