//! The keys outside `handlers`.

use std::time::Duration;

use super::{assert_refused, lines, parse};
use crate::Manifest;

#[test]
fn runtime_alone_gives_the_defaults() {
    let manifest = parse("");
    assert_eq!(manifest.service, "default");
    assert_eq!(manifest.request_timeout, Duration::from_secs(60));
    assert_eq!(manifest.scaling.memory_bytes, 384 << 20);
    assert_eq!((manifest.entrypoint, manifest.instance_reuse), (None, None));
    assert_eq!((manifest.warnings, manifest.obstacles), (vec![], vec![]));
}

#[test]
fn runtime_is_required() {
    let problem = Manifest::parse("service: api").unwrap_err();
    assert!(problem.message.contains("runtime: wasm"), "{problem}");
}

#[test]
fn names_are_read_as_typed() {
    let manifest = parse("application: shop\nmodule: api\nversion: 007");
    assert_eq!(manifest.application.as_deref(), Some("shop"));
    assert_eq!(manifest.service, "api");
    assert_eq!(manifest.version.as_deref(), Some("007"));
}

#[test]
fn unknown_key_names_its_line_and_the_nearest_key() {
    assert_eq!(
        Manifest::parse("runtime: wasm\nhandler: []").unwrap_err().to_string(),
        "app.yaml line 2: `handler` is not a key of `app.yaml`; the nearest known key is `handlers`"
    );
    assert_refused("env_vars:", 2, "`env_variables`");
    assert_refused("THREADSAFE: yes", 2, "`threadsafe`");
    assert_refused("handlers:\n- url: /\n  static-dir: a", 4, "`static_dir`");
    assert_refused("error_handlers:\n- fiel: a", 3, "`file`");
    assert_refused("basic_scaling:\n  max_instance: 1", 3, "`max_instances`");
}

#[test]
fn app_engine_keys_without_effect_are_warnings() {
    let manifest = parse(
        "inbound_services: [warmup, rest]
threadsafe: yes
automatic_scaling: {max_idle_instances: automatic, min_num_instances: 1, min_instances: '2'}
handlers:
- {url: /s, static_dir: s, application_readable: true, login: optional}
libraries:
- name: anything",
    );
    assert_eq!(lines(&manifest.warnings), [2, 3, 4, 6, 7]);
    assert_eq!(manifest.obstacles, []);
}

#[test]
fn what_gale_cannot_run_is_an_obstacle() {
    let manifest = Manifest::parse(
        "runtime: python313
entrypoint: wasmtime serve app.wasm
handlers:
- {url: /a, script: main.app, login: admin}
- {url: /b, static_dir: b, login: required}
- {url: /c, api_endpoint: c}
includes: [more.yaml]",
    )
    .unwrap();
    assert_eq!(lines(&manifest.obstacles), [1, 2, 6, 7]);
    assert_eq!(manifest.entrypoint, None);
}

#[test]
fn entrypoint_stays_inside_the_folder() {
    for typed in ["out/app.wasm", "./out//app.wasm", r".\out\app.wasm"] {
        let manifest = parse(&format!("entrypoint: {typed}"));
        assert_eq!(manifest.entrypoint.as_deref(), Some("out/app.wasm"));
    }
    for typed in ["../app.wasm", r"a\..\..\app.wasm", "/app.wasm", r"C:\app.wasm"] {
        assert_refused(&format!("entrypoint: {typed}"), 2, "inside the app's folder");
    }
}

#[test]
fn variables_keep_the_text_as_typed() {
    for typed in ["42", "true", "1.10", "007", "yes", "0x1F", "1e3", "null", ".inf", ""] {
        let manifest = parse(&format!("env_variables:\n  N: {typed}"));
        assert_eq!(manifest.env, [("N".to_owned(), typed.to_owned())]);
    }
}

#[test]
fn bad_variables_are_refused() {
    assert_refused("env_variables:\n  1A: x", 3, "cannot name a variable");
    assert_refused("env_variables:\n  A-B: x", 3, "cannot name a variable");
    assert_refused("env_variables:\n  GAE_ENV: x", 3, "reserved");
    assert_refused("env_variables:\n  A: [x]", 3, "single value");
    assert_refused("env_variables:\n  A: \"\\0\"", 3, "NUL");
    assert_refused("env_variables:\n- A=1", 2, "`key: value`");
}

#[test]
fn request_timeout_takes_units_within_its_range() {
    for (typed, ms) in [
        ("500ms", 500),
        ("1.5s", 1500),
        ("30", 30_000),
        ("'30 S'", 30_000),
        ("1m30s", 90_000),
        ("24h", 86_400_000),
    ] {
        let manifest = parse(&format!("request_timeout: {typed}"));
        assert_eq!(manifest.request_timeout, Duration::from_millis(ms));
    }
    for typed in ["0", "24h 1ms", &"9".repeat(400)] {
        assert_refused(&format!("request_timeout: {typed}"), 2, "to `24h`");
    }
    for typed in ["-1", "soon", "1,5s", "1 000", "3w", "''"] {
        assert_refused(&format!("request_timeout: {typed}"), 2, "a time such as");
    }
}

#[test]
fn memory_follows_the_class_or_the_scaling_default() {
    for (body, mib) in [
        ("instance_class: F2", 768),
        ("instance_class: f4_1g", 3072),
        ("manual_scaling: {instances: 1}", 768),
        ("instance_class: B4\nbasic_scaling: {max_instances: 1, idle_timeout: 5m}", 1536),
    ] {
        assert_eq!(parse(body).scaling.memory_bytes, mib << 20, "{body}");
    }
}

#[test]
fn the_cap_on_instances_gives_way_to_a_floor_and_zero_is_none() {
    let cap = |keys| parse(&format!("automatic_scaling: {{{keys}}}")).scaling.instances_max;
    assert_eq!(["", "min_instances: 30", "max_instances: 0"].map(cap), [20, 30, u32::MAX]);
    let patient = parse("automatic_scaling: {max_pending_latency: 15s}");
    assert_eq!((patient.scaling.pending_max.as_secs(), lines(&patient.warnings)), (5, vec![2]));
}

#[test]
fn scaling_is_checked_as_on_app_engine() {
    for (body, cause) in [
        ("instance_class: F3", "one of `F1`"),
        ("instance_class: B1", "an F class"),
        ("instance_class: F1\nmanual_scaling: {instances: 1}", "a B class"),
        ("automatic_scaling: {target_cpu_utilization: 0.99}", "0.95"),
        ("automatic_scaling: {target_throughput_utilization: NaN}", "0.95"),
        ("automatic_scaling: {max_concurrent_requests: 1001}", "1000"),
        ("automatic_scaling: {min_instances: 3, max_instances: 2}", "at most"),
        ("automatic_scaling: {min_idle_instances: -1}", "whole number"),
        ("automatic_scaling: {max_pending_latency: fast}", "a time"),
        ("automatic_scaling: {min_idle_instances: 3, max_instances: 2}", "at most `max_instances`"),
        ("automatic_scaling: {min_idle_instances: 3, max_idle_instances: 2}", "at most `max_idle_instances`"),
        ("automatic_scaling: {min_pending_latency: 2s, max_pending_latency: 1s}", "at most `max_pending"),
        ("basic_scaling: {max_instances: 1, idle_timeout: 0}", "at least `1s`"),
        ("manual_scaling: {instances: 1001}", "at most 1000"),
        ("basic_scaling: {idle_timeout: 5m}", "`max_instances` is missing"),
        ("manual_scaling: {instances: 0}", "at least 1"),
        ("inbound_services: [email]", "`mail`"),
    ] {
        assert_refused(body, 2, cause);
    }
    assert_refused("automatic_scaling: {}\nmanual_scaling: {instances: 1}", 3, "conflicts");
}
