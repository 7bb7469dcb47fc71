//! Roles, and the audit log.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const ROLES: [&str; 4] = ["viewer", "deployer", "owner", "admin"];

/// A row of the manual's table of routes.
#[derive(Debug, PartialEq)]
struct Route {
    method: String,
    path: String,
    needs: String,
}

fn documented_routes() -> Vec<Route> {
    let manual = std::fs::read_to_string(workspace().join("docs/admin-api.md")).unwrap();
    let parse = |line: &str| {
        let mut cells = line.strip_prefix("| `")?.split('|').map(str::trim);
        let (method, path) = cells.next()?.strip_suffix('`')?.split_once(" /")?;
        Some(Route { method: method.into(), path: format!("/{path}"), needs: cells.next()?.into() })
    };
    manual.lines().filter_map(parse).collect()
}

#[tokio::test]
async fn every_route_takes_exactly_the_roles_that_the_manual_gives_it() {
    let node = Node::serving("", App::of("plain", "")).await;
    node.run("apps create other").await.unwrap();
    let mut routes = documented_routes();
    let served: Value = node.admin(Method::GET, "/api/v1").send().await.unwrap().json().await.unwrap();
    let as_documented = |route: &Value| {
        let [method, path, role] =
            ["method", "path", "role"].map(|key| route[key].as_str().unwrap_or("any token").to_owned());
        let in_all_apps = route["in_all_apps"] == true && role != "admin";
        Route { method, path, needs: if in_all_apps { format!("{role} of all apps") } else { role } }
    };
    assert_eq!(served.as_array().unwrap().iter().map(as_documented).collect::<Vec<_>>(), routes);

    // Each with its rank in `app`, and in all apps.
    let mut callers = vec![
        (node.with_token("--app other --role owner").await, None, None),
        (node.with_token("--app app").await, None, None),
    ];
    for (rank, role) in ROLES.into_iter().enumerate() {
        if role != "admin" {
            callers.push((node.with_token(&format!("--app app --role {role}")).await, Some(rank), None));
        }
        callers.push((node.with_token(&format!("--all-apps --role {role}")).await, Some(rank), Some(rank)));
    }
    callers.push((node.remote.clone(), Some(3), Some(3)));
    let forged = format!("{}0", &callers[2].0.token);
    let strangers = ["", "guess", &forged].map(|token| Remote { token: token.into(), ..node.remote.clone() });

    routes.sort_by_key(|route| route.method == "DELETE" && route.path == "/api/v1/apps/{app}");
    for Route { method, path, needs } in &routes {
        let parts = path.split('/').map(|part| {
            if part == "{app}" {
                "app"
            } else if part.starts_with('{') {
                "x"
            } else {
                part
            }
        });
        let path = parts.collect::<Vec<_>>().join("/");
        let status_for = async |caller: &Remote| {
            caller.admin(method.parse().unwrap(), &path).send().await.unwrap().status()
        };
        for stranger in &strangers {
            assert_eq!(status_for(stranger).await, 401, "{method} {path}");
        }
        let rank = ROLES.iter().position(|role| needs.starts_with(role));
        for (caller, in_app, in_all) in &callers {
            let held = if needs == "admin" || needs.ends_with("of all apps") { in_all } else { in_app };
            let status = status_for(caller).await;
            let is_as_due = if *held >= rank {
                ![401, 403].contains(&status.as_u16()) && status.as_u16() < 500
            } else {
                status == 403
            };
            assert!(is_as_due, "{method} {path} answered {status} to the ranks {in_app:?} and {in_all:?}");
        }
    }
}

#[tokio::test]
async fn no_route_passes_over_a_field_that_it_does_not_know() {
    let node = Node::serving("", App::of("plain", "")).await;
    let digest = "0".repeat(64);
    let call = async |method: &str, path: &str, body: Value| {
        let path = path.replace("{app}", "app").replace("{digest}", &digest).replace(['{', '}'], "");
        let response = node.admin(method.parse().unwrap(), &path).json(&body).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap_or_default())
    };
    let is_refused =
        |(status, text): &(u16, String)| (400..500).contains(status) && text.contains("unknown field");
    let mut lenient = Vec::new();
    for Route { method, path, .. } in documented_routes() {
        // One that takes no JSON does not mind its absence.
        let bare =
            node.admin(method.parse().unwrap(), &path.replace("{app}", "absent").replace(['{', '}'], ""));
        if bare.send().await.unwrap().status() == 415 {
            let action = if path.ends_with("users") { "delete" } else { "pause" };
            let has_action = path.ends_with("users") || path.ends_with("{queue}");
            let body = if has_action { json!({"action": action, "a": 1}) } else { json!({"a": 1}) };
            lenient.extend((!is_refused(&call(&method, &path, body).await)).then_some(path));
        }
    }
    // A list, and a map whose keys are checked as such.
    assert_eq!(lenient, ["/api/v1/apps/{app}/missing-files", "/api/v1/apps/{app}/quotas"]);
    let grants =
        json!({"grants": [{"app": "app", "tables": {"read": [], "write": [], "admin": true, "a": 1}}]});
    assert!(is_refused(&call("POST", "/api/v1/tokens", grants).await));

    for Route { method, path, .. } in documented_routes() {
        let path = path.replace(['{', '}'], "");
        let response = node.admin(method.parse().unwrap(), &format!("{path}?dry=1")).send().await.unwrap();
        let answer = (response.status().as_u16(), response.text().await.unwrap());
        assert!(is_refused(&answer) || answer.1.contains("takes no parameters"), "{path}: {answer:?}");
    }
    assert_has(call("DELETE", "/api/v1/apps/app", json!({"is_dry_run": true})).await.1, "takes no body");
    assert_eq!(node.text("app/").await, "plain");

    assert_eq!(call("POST", "/api/v1/apps/app/queues/absent", json!({"action": "pause"})).await.0, 404);
    assert_eq!(
        call("POST", "/api/v1/users", json!({"action": "delete", "email": "a@a.example"})).await.0,
        404
    );
}

#[tokio::test]
async fn a_deployers_token_deploys_one_app_and_the_audit_log_tells_of_it() {
    let node = Node::start().await;
    assert_has(node.gale("tokens create --role deployer").await.unwrap_err(), "gale apps create");
    for app in ["app", "other"] {
        node.run(&format!("apps create {app}")).await.unwrap();
    }
    let (ci, probe) = (node.with_token("--app app --role deployer --name ci").await, App::of("probe", ""));
    ci.deploy("app", &probe, &["--version", "v1"]).await.unwrap();
    for app in ["other", "new"] {
        assert_has(
            ci.deploy(app, &probe, &[]).await.unwrap_err(),
            &format!("needs the role deployer in {app}"),
        );
    }
    assert_has(ci.gale("secrets set KEY=value").await.unwrap_err(), "needs the role owner");
    assert_has(ci.gale("tokens create --role viewer").await.unwrap_err(), "needs the role owner");
    assert_has(ci.api("app").gql("SELECT *").await.unwrap_err(), "403");
    assert_has(ci.gale("promote v9").await.unwrap_err(), "no version");
    assert_eq!(ci.ask("apps").await.as_array().unwrap().len(), 1);
    assert!(!admin::is_on_disk(&node.data(), ci.token.rsplit('_').next().unwrap()));

    let node = node.restart("").await;
    let spell = |it: &Value| {
        format!(
            "{} {} {}",
            it["who"].as_str().unwrap().split(' ').next().unwrap(),
            it["outcome"].as_str().unwrap(),
            it["what"].as_str().unwrap()
        )
    };
    let entries: Vec<_> = node.listing("audit").await.iter().map(spell).collect();
    assert_has(&entries[1], "admin-token done create the token ci (");
    let rest = [
        "ci done deploy the version v1 of default, with traffic",
        "ci denied set a secret",
        "ci denied create a token",
        "ci failed move the traffic of default to v9",
    ];
    assert_eq!(
        (&*entries[0], &entries[2..]),
        ("admin-token done create the app", &rest.map(String::from)[..])
    );

    // An app that takes the id gets neither the tokens nor the history.
    node.run("apps delete app").await.unwrap();
    node.run("apps create app").await.unwrap();
    assert!(Remote { token: ci.token, ..node.remote.clone() }.deploy("app", &probe, &[]).await.is_err());
    assert_eq!(node.listing("audit").await.len(), 1);
    assert_has(node.run("audit").await.unwrap(), "delete the app");
}

#[tokio::test]
async fn an_owner_gives_no_more_than_it_has_and_revokes_only_in_its_own_apps() {
    let node = Node::serving("", App::of("plain", "")).await;
    node.run("apps create other").await.unwrap();
    let owner = node.with_token("--app app --role owner --expires 1h").await;
    for flags in
        ["--app other --role viewer", "--all-apps --role viewer", "--role admin", "--app app --role admin"]
    {
        owner.run(&format!("tokens create {flags}")).await.unwrap_err();
    }
    let child = owner.with_token("--app app --role viewer --expires 30d").await;
    assert_eq!(child.ask("caller").await["expires"], owner.ask("caller").await["expires"]);

    let shared = node.with_token("--name both --grant app=viewer --grant other=deployer").await;
    let listed = owner.ask("tokens").await;
    let seen = listed.as_array().unwrap().iter().find(|token| token["name"] == "both").unwrap();
    assert_eq!(seen["grants"].as_array().unwrap().len(), 1);
    assert_has(
        owner.run(&format!("tokens revoke {}", seen["id"].as_str().unwrap())).await.unwrap(),
        "keeps its rights",
    );
    let apps = shared.ask("apps").await;
    assert_eq!((apps.as_array().unwrap().len(), &apps[0]["id"]), (1, &json!("other")));

    let brief = node.with_token("--app app --role viewer --expires 2s").await;
    let refusal = eventually("the token expires", async || brief.gale("versions list").await.err()).await;
    assert_has(refusal, "has expired");
}

#[tokio::test]
async fn no_other_site_and_no_borrowed_name_reaches_the_admin_address() {
    let node = Node::configured("admin_names = ['ops.example']").await;
    let status_with = async |path, headers: &[(&str, &str)]| {
        let request = headers
            .iter()
            .fold(node.admin(Method::GET, path), |request, (name, value)| request.header(*name, *value));
        request.send().await.unwrap().status().as_u16()
    };
    let statuses = [
        status_with("/api/v1/apps", &[("origin", &node.admin_url)]).await,
        status_with("/", &[("host", "ops.example")]).await,
        status_with("/api/v1/apps", &[("origin", "http://app.localhost:8080")]).await,
        status_with("/api/v1/apps", &[("origin", "null")]).await,
        status_with("/api/v1/apps", &[("origin", "http://else.example"), ("host", "else.example")]).await,
        status_with("/", &[("host", "else.example")]).await,
    ];
    assert_eq!(statuses, [200, 200, 403, 403, 403, 403]);
}
