//! Tables from an app's code and its jobs, and the webtable example.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn the_sdk_has_the_whole_data_model_and_pages_through_tablets() {
    let node = Node::serving("", App::of("probe", "")).await;
    assert!(node.get("app/tables/tour").await.status().is_success(), "{}", node.logs("app").await);
    node.text("app/tables/fill/3000").await;
    assert_eq!(
        node.text("app/tables/pages").await,
        "3000 from 00000 to 02999\n2500 from 02999 to 00500\n1500 from 00000 to 02998\n1500 from 02998 to 00000\n"
    );
}

#[tokio::test]
async fn a_job_reads_a_range_of_rows_and_writes_rows_only_if_it_succeeds() {
    let node = Node::serving("", App::of("probe", "")).await;
    let (api, copy) = (node.api("app"), "run copy_rows --param to=copy");
    assert_has(node.job(copy).await.unwrap_err(), "cannot start: there is no table \"probe\"");
    node.text("app/tables/fill/3000").await;
    assert_has(node.job(copy).await.unwrap_err(), "there is no table \"copy\"");
    api.shell("create 'copy', 'f', {NAME => 'sum', AGGREGATE => 'SUM'}; flush 'probe'").await.unwrap();
    for (odd, cause) in
        [("panic", "on the row \"01500\""), ("add", "cannot add"), ("family", "no column family \"absent\"")]
    {
        assert_has(node.job(&format!("{copy} --param odd={odd}")).await.unwrap_err(), cause);
    }
    assert_eq!(api.shell("count 'copy'").await.unwrap(), "0 row(s)\n");

    node.job(&format!("{copy} --param odd=panic --skip-bad-records")).await.unwrap();
    let counters = &node.listing("job list").await[0]["counters"];
    assert_eq!((&counters["records read"], &counters["rows changed"]), (&2900.into(), &2899.into()));
    let tables = api.tables().await;
    let [mut source, copied] = [
        tables.read(tables.all_of("probe")).await.unwrap(),
        tables.read(tables.all_of("copy")).await.unwrap(),
    ];
    source.retain(|(key, ..)| *key >= "00100" && *key != "01500");
    assert!(source.iter().map(|it| (&it.0, &it.3)).eq(copied.iter().map(|it| (&it.0, &it.3))));
    assert!(copied.iter().all(|cell| cell.2 == copied[0].2));
}

#[tokio::test]
async fn webtable_keeps_three_versions_and_the_links_and_finds_a_keyword() {
    let node = Node::serving("", App::example("webtable")).await;
    let put = async |url: &str, html: &str| {
        let request = node.request(Method::PUT, "app/page").query(&[("url", url)]).body(html.to_owned());
        request.send().await.unwrap().text().await.unwrap()
    };
    for version in [
        "one",
        "two <a href=/gone>wind</a>",
        "three",
        "four <a href='//Maps.example.com/#top'>&lt;b&gt;<i>maps</i></a>",
    ] {
        assert_eq!(put("https://www.example.com", version).await, "com.example.www/\n");
        // Or two could have one timestamp.
        let stored = gale_machine::Clock::now(&gale_machine::SystemClock);
        eventually("a millisecond passes", async || {
            (gale_machine::Clock::now(&gale_machine::SystemClock) > stored + 1000).then_some(())
        })
        .await;
    }
    put("http://maps.example.com/", "<p>Wind</p>and <b>w</b>ind. Wind<i>ows</i><script>wind</script>").await;
    put("http://example.org/", "<a href='mailto:a@example.org'>wind</a>").await;
    assert_eq!(put("ftp://example.org/", "").await, "that is no web page's address\n");

    let listed = node.text("app/?domain=example.com").await;
    assert!(
        listed.contains(">com.example.maps/<")
            && listed.contains(">com.example.www/<")
            && !listed.contains("org.example")
    );
    assert_has(
        node.text("app/page?key=com.example.maps/").await,
        "com.example.www/</a></td><td>&#60;b&#62;maps</td>",
    );
    assert_eq!(node.get("app/page?key=com.example.www/gone").await.status(), 404);
    assert_eq!(
        node.job_text("run find --param keyword=WIND").await,
        "com.example.maps/\t2\norg.example/\t1\n"
    );

    node.job("run count_links").await.unwrap();
    let script = "major_compact 'webtable'; get 'webtable', 'com.example.www/', {COLUMN => 'contents', VERSIONS => 'ALL'}";
    let versions = node.api("app").shell(script).await.unwrap();
    assert!(versions.matches("value=").count() == 3 && !versions.contains("value=one"), "{versions}");
    assert_has(
        node.api("app").shell("get 'webtable', 'com.example.maps/', 'counts'").await.unwrap(),
        "value=1\n",
    );
}
