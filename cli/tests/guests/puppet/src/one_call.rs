//! The way in for a script that answers through `response-stream`. Its lines' results go nowhere.

use exports::gale::platform::handler::{Guest, Response};

use crate::{Puppet, run};

wit_bindgen::generate!({
    path: "../../../../sdk/wit",
    inline: "package gale:one-call; world one-call { export gale:platform/handler@1.0.0; }",
    world: "gale:one-call/one-call",
    generate_all,
});

#[cfg(target_family = "wasm")]
export!(Puppet);

impl Guest for Puppet {
    fn prepare() -> Result<(), String> {
        Ok(())
    }

    fn handle(_: Vec<u8>, script: Option<Vec<u8>>) -> Option<Response> {
        run(str::from_utf8(&script?).unwrap());
        None
    }
}
