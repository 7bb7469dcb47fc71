//! `calls.txt` has a sound example of each host call, as the last line of a paragraph. Each part of its
//! arguments is made extreme in turn, so that the rest is valid and the call gets as far as it can.

use std::fs;

use reqwest::StatusCode;
use serde_json::{Value, json};

use super::Victim;
use crate::support::*;

const EXAMPLES: &str = include_str!("calls.txt");
const HOLE: &str = "the extreme goes here";
const WHOLE_NUMBERS: [i128; 8] =
    [0, 255, 65_535, i32::MIN as _, u32::MAX as _, i64::MIN as _, i64::MAX as _, u64::MAX as _];

/// Each is the part's place, and what to put there.
fn extremes(part: &Value, place: &str) -> Vec<(String, String)> {
    let inside = |(name, part): (String, &Value)| extremes(part, &format!("{place}/{name}"));
    let (own, inner): (Vec<String>, Vec<_>) = match part {
        Value::String(_) => {
            (["\"\"", r#""<8000000*x>""#, r#""\u0000\r\n../é""#].map(Into::into).into(), vec![])
        }
        Value::Number(number) if number.is_f64() => {
            (["1e308", "-1e308", "1e-320"].map(Into::into).into(), vec![])
        }
        Value::Number(_) => (WHOLE_NUMBERS.map(|number| number.to_string()).into(), vec![]),
        Value::Array(bytes) if !place.is_empty() && bytes.iter().all(Value::is_u64) => {
            (["[]", "[255]", "[<2000000,40>]"].map(Into::into).into(), vec![])
        }
        Value::Array(parts) => {
            let many =
                parts.first().map(|first| format!("[<{},{first}>]", 4_000_000 / first.to_string().len()));
            let numbered = parts.iter().enumerate().map(|(index, part)| (index.to_string(), part));
            (many.into_iter().chain(["[]".into()]).collect(), numbered.flat_map(inside).collect())
        }
        Value::Object(fields) => {
            (vec![], fields.iter().map(|(name, part)| (name.clone(), part)).flat_map(inside).collect())
        }
        Value::Null | Value::Bool(_) => Default::default(),
    };
    own.into_iter().map(|extreme| (place.into(), extreme)).chain(inner).collect()
}

fn last_call(example: &str) -> (&str, &str) {
    example.lines().last().unwrap().split_once(' ').unwrap()
}

/// The example itself comes first. `#` becomes a number of its own in each.
fn variants_of(example: &str) -> Vec<String> {
    let (_, sound) = last_call(example);
    let (before, arguments) =
        (example.trim_end().strip_suffix(sound).unwrap(), serde_json::from_str(sound).unwrap());
    let with_extreme = |(place, extreme): (String, String)| {
        let mut arguments = Value::clone(&arguments);
        *arguments.pointer_mut(&place).unwrap() = json!(HOLE);
        // In a repetition the puppet would take `@` for its count.
        format!("{before}{}", arguments.to_string().replace(&json!(HOLE).to_string(), &extreme))
            .replace('@', r"\u0040")
    };
    let variants = [example.into()].into_iter().chain(extremes(&arguments, "").into_iter().map(with_extreme));
    variants.enumerate().map(|(number, variant)| variant.replace('#', &number.to_string())).collect()
}

impl Victim {
    /// Gives the job's last status.
    async fn run_in_job(&self, id: &str, script: &str) -> String {
        // Escaped, so that it is the job's sandbox that expands them.
        let script = json!(script).to_string().replace('<', r"\u003c").replace('>', r"\u003e");
        // Only a map with a reduce emits, and only one without has the other outputs.
        let shape = if script.contains("job-task.emit") { json!({"MapReduce": 1}) } else { json!("MapOnly") };
        let shape = json!(json!({"source": "Lines", "shape": shape}).to_string());
        let launch = format!(
            r#"blobs.create ["text/plain", null]
            blobs.write [1, [97, 10]]
            blobs.finish [1]
            jobs.start [{{"id": "{id}", "name": "a", "params": [["script", {script}], ["shape", {shape}]], "inputs": ["$"], {}}}]"#,
            r#""skips_bad_records": false, "is_dry_run": false, "forbids_backups": true"#
        );
        assert_has(self.run(&launch).await.unwrap(), "Ok(true)");
        let has_ended = |status: &String| !status.contains("Running") && !status.contains("Waiting");
        let describe = format!(r#"jobs.describe ["{id}"]"#);
        eventually("the job ends", async || self.run(&describe).await.ok().filter(has_ended)).await
    }

    /// Gives what the script streamed. A response that breaks off counts as a 502.
    async fn run_in_one_call(&self, script: &str) -> Result<String, StatusCode> {
        let request = self.node.request(reqwest::Method::POST, "streamer/").body(script.to_owned());
        let response = request.send().await.map_err(|_| StatusCode::BAD_GATEWAY)?;
        match response.status() {
            StatusCode::OK => response.text().await.map_err(|_| StatusCode::BAD_GATEWAY),
            status => Err(status),
        }
    }

    async fn try_variants(&self, example: &str) {
        let (name, _) = last_call(example);
        for (number, script) in variants_of(example).iter().enumerate() {
            let outcome = match name.split_once('.').unwrap() {
                ("job-task", function) => Ok(self.run_in_job(&format!("{function}{number}"), script).await),
                ("response-stream", "finish") => self.run_in_one_call(script).await,
                ("response-stream", _) => {
                    self.run_in_one_call(&format!("{script}\nresponse-stream.finish")).await
                }
                _ => self.run(script).await,
            };
            if number == 0 {
                // A sound cursor cannot be written in advance, so `InvalidCursor` passes.
                let is_taken =
                    |answer: &String| !answer.contains("Mistake") && !answer.contains("Code::Invalid,");
                assert!(outcome.as_ref().is_ok_and(is_taken), "{name}: {outcome:?}");
            }
            match outcome {
                Ok(answer) => assert!(!answer.contains("Code::Internal"), "{answer} for {script:.2000}"),
                Err(status) => assert_ne!(status, StatusCode::GATEWAY_TIMEOUT, "for {script:.2000}"),
            }
        }
    }
}

#[test]
fn every_host_call_has_an_example() {
    let examples: Vec<_> = EXAMPLES.split("\n\n").map(|example| last_call(example).0).collect();
    let mut interface = String::new();
    for file in fs::read_dir(workspace().join("sdk/wit")).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            if let Some(name) = line.strip_prefix("interface ") {
                interface = name.trim_end_matches(" {").into();
            }
            if let Some((function, _)) = line.trim_start_matches([' ', '%']).split_once(": func(") {
                let (call, is_export) =
                    (format!("{interface}.{function}"), ["handler", "job-runner"].contains(&&*interface));
                assert!(is_export || examples.contains(&&*call), "calls.txt lacks {call}");
            }
        }
    }
}

#[tokio::test]
async fn no_argument_harms_the_node() {
    let victim = Victim::start().await;
    for example in EXAMPLES.split("\n\n") {
        victim.endure(last_call(example).0, victim.try_variants(example)).await;
    }
}
