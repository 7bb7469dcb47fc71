//! Jobs over lines, from the command line and from the app.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::jobs::*;
use crate::support::*;

async fn probe() -> (Node, Files) {
    (Node::serving("", App::of("probe", "")).await, Files::new())
}

async fn assert_nothing_is_left(node: &Node) {
    assert_eq!(runs_in(&node.data()), Vec::<std::path::PathBuf>::new());
    assert_eq!(node.blob_files().await, Vec::<Value>::new());
    assert_eq!(node.json("app/blobs/list").await, json!([]));
}

#[tokio::test]
async fn a_record_that_keeps_failing_fails_the_job_with_its_name_and_leaves_nothing() {
    let (node, files) = probe().await;
    let filler = prose(1, 2 << 20) + "\n";
    let cases: [(&[u8], &str); 6] = [
        (b"a map:panic", "\"a map:panic\": panicked at "),
        (b"map:fail\r", "\"map:fail\": it was told to fail"),
        (b"map:loop", "\"map:loop\": it ran for over 1s, which is the job's `timeout`"),
        (b"map:start", "\"map:start\": a job's code cannot start a job"),
        (b"caf\xe9", "\"caf\u{fffd}\": byte 4 of the line is not UTF-8"),
        (b"reduce:panic", ""),
    ];
    for (line, cause) in cases {
        let input = files.add("bad.txt", [filler.as_bytes(), line, b"\n", filler.as_bytes()].concat());
        let output = files.0.path().join("out");
        let run = format!("run obey --input {input} --param timeout_ms=1000 --output {}", output.display());
        let expected = match cause {
            "" => "the reduce failed 3 times on the key \"reduce:panic\": panicked at ".into(),
            _ => format!("the map failed 3 times on the line at byte {} of {input}, {cause}", filler.len()),
        };
        assert_has(node.job(&run).await.unwrap_err(), &expected);
        assert!(!output.exists());
        assert_nothing_is_left(&node).await;
    }
    assert_has(node.logs("app").await, "(obey) failed: the map failed 3 times");
}

#[tokio::test]
async fn skipped_records_are_counted_and_leave_no_trace_in_the_output() {
    let (node, files) = probe().await;
    let (good, overlong) = (prose(1, 300_000) + "\n", "x".repeat((16 << 20) + 1));
    let bad = "lost map:panic\nlost map:fail\n";
    let input =
        files.add("mixed", format!("{bad}{good}lost map:loop\nkept\n{bad}{overlong}\n{good}map:panic"));
    let run = format!("run obey --input {input} --param timeout_ms=2000 --skip-bad-records");
    let (output, remarks) = node.job(&run).await.unwrap();
    let clean = format!("{good}kept\n{good}");
    assert!(output == count_words_with_coreutils(&files.add("clean", &clean)));
    assert_has(remarks, " 7  bad records skipped");
    let counters = &node.listing("job list").await[0]["counters"];
    assert_eq!(counters["words"], clean.split_whitespace().count());
    assert_eq!(counters["records read"], clean.lines().count() + 7);
    assert_has(
        node.logs("app").await,
        &format!("skipped the line at byte 0 of {input}, \"lost map:panic\": panicked"),
    );

    let refusal = node.job(&format!("run obey --input {}", files.add("long", overlong))).await.unwrap_err();
    assert_has(refusal, "it has over 16 MiB, the limit for a line");
}

#[tokio::test]
async fn a_mistake_is_named_before_anything_starts() {
    let (node, files) = probe().await;
    let input = format!("--input {}", files.add("input", "1"));
    for (line, cause) in [
        (format!("run obay {input}"), "the job \"obay\" cannot start: the app's jobs are obey, rank,"),
        (format!("run obey {input} --param timeout=1"), "it has no parameter `timeout`"),
        (format!("run remainders {input}"), "it needs the parameter `partitions`"),
        (format!("run remainders {input} --param partitions=0"), "it may have 1 to 1000 partitions"),
        (format!("run obey {input} -p timeout_ms=1 -p timeout_ms=2"), "is given twice"),
        (format!("run obey {input} --dry-run"), "it is no update"),
        (format!("run sums {input}"), "it takes no input file"),
        (format!("run obey {input} --output /nonexistent/out"), "cannot write /nonexistent/out"),
        (format!("run obey {input} --service api"), "the app has no service api; it has: default"),
        ("run obey".into(), "it needs an input"),
        ("run obey --input /nonexistent".into(), "cannot read /nonexistent"),
        ("run rank --after nothing".into(), "there is no job \"nothing\""),
        ("status ../queues".into(), "is not a job's id"),
    ] {
        assert_has(node.job(&line).await.unwrap_err(), cause);
    }
    assert_eq!(node.listing("job list").await, Vec::<Value>::new());
    let wide = files.add("wide.txt", b"\xff\xfea\0\r\0\n\0");
    assert_has(node.job(&format!("run obey --input {wide}")).await.unwrap_err(), "wide.txt is in UTF-16");
}

#[tokio::test]
async fn a_cancelled_job_leaves_nothing_and_so_does_ctrl_c() {
    let (node, files) = probe().await;
    let input = files.add("input", prose(1, 4 << 20) + " reduce:never");
    let id = node.start_job(&format!("obey --input {input}")).await;
    let follower = node.start_job(&format!("rank --after {id}")).await;
    node.until_job_is_held_up(&id, "reduce").await;
    assert!(!runs_in(&node.data()).is_empty() && !node.blob_files().await.is_empty());
    assert_has(node.job_text("list").await, &format!("waiting for {id}"));
    assert_has(node.job(&format!("delete-output {id}")).await.unwrap_err(), "has not ended");
    node.job(&format!("cancel {id}")).await.unwrap();
    assert_nothing_is_left(&node).await;
    assert_has(
        node.job(&format!("output {follower}")).await.unwrap_err(),
        "which it comes after, was cancelled",
    );

    let printed = files.0.path().join("printed");
    let mut command =
        spawn_into(&mut node.command(&["job", "run", "obey", "--app", "app", "--input", &input]), &printed);
    let id = until_printed(&mut command, &printed, "Started the job ", 1).await.trim().to_owned();
    kill_process(Pid::from_raw(command.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    assert!(!command.wait().await.unwrap().success());
    assert_has(node.job_text(&format!("status {id}")).await, "cancelled");
    assert_nothing_is_left(&node).await;
}

#[tokio::test]
async fn an_app_starts_chains_and_cancels_jobs_and_gets_a_task_as_each_ends() {
    let (node, _) = probe().await;
    let start = async |job: Value| node.post_json("app/jobs", job).await;
    start(json!({"name": "obey", "id": "first", "text": "b a b map:go\nb a"})).await;
    start(json!({"name": "rank", "id": "second", "after": "first"})).await;
    let stuck = start(json!({"name": "obey", "text": "map:never"})).await.as_str().unwrap().to_owned();
    assert_eq!(node.json("app/jobs").await, json!([stuck, "second", "first"]));
    assert_eq!(node.json("app/jobs/second").await["state"], "Waiting");
    let again = node.request(reqwest::Method::POST, "app/jobs").json(&json!({"name": "sums", "id": "first"}));
    assert_eq!(again.send().await.unwrap().status(), 409);

    assert_eq!(node.json(&format!("app/jobs/{stuck}/cancel")).await, true);
    node.open_gate("go").await;
    let ended = eventually("three tasks have run", async || {
        node.json("app/jobs-ended").await.as_array().filter(|all| all.len() == 3).cloned()
    });
    let ended = ended.await;
    for (job, state) in [("first", "Done"), ("second", "Done"), (&stuck, "Cancelled")] {
        assert!(ended.contains(&json!({"job": job, "state": state})), "{ended:?}");
    }
    let second = node.json("app/jobs/second").await;
    assert_eq!((&second["files"], &second["progress"]), (&json!(["3\tb\n2\ta\n1\tmap:go\n"]), &json!(1.0)));
    assert_eq!(
        node.json("app/jobs/first").await["counters"],
        json!({"words": 6, "records read": 2, "lines written": 3})
    );
    assert_eq!(node.json("app/jobs/first/cancel").await, false);

    node.text("app/jobs/first/delete").await;
    assert_has(
        node.job("run rank --after first").await.unwrap_err(),
        "the output of the job first has been deleted",
    );
    assert_eq!(node.json("app/jobs/unknown").await, Value::Null);
}

#[tokio::test]
async fn a_job_ends_with_its_task_though_the_queues_have_filled_meanwhile() {
    let (node, files) = probe().await;
    let job = |id| json!({"name": "obey", "id": id, "text": "map:go"});
    node.post_json("app/jobs", job("early")).await;
    node.gale(&format!("deploy {}", files.add("queue.yaml", "total_storage_limit: 1B\nqueue: []")))
        .await
        .unwrap();
    let refusal = node.request(reqwest::Method::POST, "app/jobs").json(&job("late")).send().await.unwrap();
    assert!(!refusal.status().is_success());

    node.open_gate("go").await;
    let ended = json!([{"job": "early", "state": "Done"}]);
    eventually("its task has run", async || (node.json("app/jobs-ended").await == ended).then_some(())).await;
}

#[tokio::test]
async fn a_partitioner_gives_each_partition_a_sorted_file_with_values_in_the_order_of_the_input() {
    let (node, files) = probe().await;
    let padding = "5\n".repeat(400_000);
    let input = files.add("numbers", format!("10\n3\n4\n{padding}3\n9\n10"));
    let id = node.start_job(&format!("remainders --input {input} --param partitions=3")).await;
    node.until_job_ends(&id).await;
    let fives = json!((0..400_000).map(|place| 7 + 2 * place).collect::<Vec<_>>());
    let expected =
        json!(["3\t[3,800007]\n9\t[800009]\n", "4\t[5]\n10\t[0,800011]\n", format!("5\t{fives}\n")]);
    assert!(node.json(&format!("app/jobs/{id}")).await["files"] == expected);
    let refusal =
        node.job(&format!("run remainders --input {input} --param partitions=2")).await.unwrap_err();
    assert_has(refusal, "the key 5 has the partition 2, which must be below 2");
}

#[tokio::test]
async fn one_keys_values_need_not_fit_in_the_sandbox() {
    let (node, files) = probe().await;
    let mebibytes = node.text("app/env/GAE_MEMORY_MB").await.parse::<usize>().unwrap() + 50;
    let input = files.add("lines", "\n".repeat(mebibytes));
    assert_eq!(node.job_text(&format!("run flood --input {input}")).await, format!("MiB\t{mebibytes}\n"));
    // No record is to blame for all that its batch gives.
    let skipping = node.job_text(&format!("run flood --input {input} --skip-bad-records")).await;
    assert_eq!(skipping, format!("MiB\t{mebibytes}\n"));
}

#[tokio::test]
async fn a_job_goes_on_after_its_node_is_killed_and_fails_once_its_versions_code_changes() {
    let (node, files) = probe().await;
    let input = files.add("input", prose(1, 4 << 20) + " reduce:go");
    let id = node.start_job(&format!("obey --input {input}")).await;
    node.until_job_is_held_up(&id, "reduce").await;
    let node = node.restart("").await;
    node.open_gate("go").await;
    assert!(node.job(&format!("output {id}")).await.unwrap().0 == count_words_with_coreutils(&input));

    let id = node.start_job(&format!("obey --input {}", files.add("input", "map:later"))).await;
    node.deploy("app", &App::of("probe", "").with("notes.txt", ""), &["--version", "one"]).await.unwrap();
    node.open_gate("later").await;
    assert_eq!(node.job_text(&format!("output {id}")).await, "map:later\t1\n");

    let changes = [
        ("script", App::of("probe", "").with("main.py", "")),
        ("settings", App::of("probe", "env_variables: {A: b}").with("main.py", "")),
    ];
    for (gate, changed) in changes {
        let id = node.start_job(&format!("obey --input {}", files.add("input", format!("map:{gate}")))).await;
        node.deploy("app", &changed, &["--version", "one"]).await.unwrap();
        node.open_gate(gate).await;
        assert_has(
            node.job(&format!("output {id}")).await.unwrap_err(),
            "its version, one, was removed, or deployed again",
        );
    }
}

#[tokio::test]
async fn requests_are_served_while_jobs_spin_in_every_slot() {
    let node = Node::serving("app_sandboxes = 2", App::of("probe", "")).await;
    let files = Files::new();
    let input = files.add("input", "map:loop\n".repeat(100_000));
    let id = node.start_job(&format!("obey --input {input}")).await;
    node.until_job(&id, "a task runs", |job| job["nodes"][0]["tasks_running"] == 1).await;
    node.start_job(&format!("obey --input {input}")).await;
    assert_eq!(node.text("app/").await, "one");
    run(&mut node.command(&["apps", "delete", "app", "--yes"])).await.unwrap();
}

#[tokio::test]
async fn an_app_that_lists_no_jobs_is_told_where_they_go() {
    let (node, files) = (Node::serving("", App::example("guestbook")).await, Files::new());
    let refusal = node.gale(&format!("job run count --input {}", files.add("input", "1"))).await.unwrap_err();
    assert_has(refusal, "the job \"count\" cannot start: the app has no jobs. List them in `gale::serve!`");
}
