//! The jobs of `examples/search`.

use crate::support::jobs::*;
use crate::support::*;

#[tokio::test]
async fn wordcount_counts_three_lines_whichever_way_they_were_saved() {
    let (node, files) = (Node::serving("", App::example("search")).await, Files::new());
    let lines = ["Hello World Bye World", "Hello China Bye China", "Hello Si-tech Bye Si-tech"];
    let expected = "Bye\t3\nChina\t2\nHello\t3\nSi-tech\t2\nWorld\t2\n";
    for text in [lines.join("\n") + "\n", lines.join("\n"), format!("\u{feff}{}\r\n", lines.join("\r\n"))] {
        assert_eq!(
            node.job_text(&format!("run wordcount --input {}", files.add("all", text))).await,
            expected
        );
    }
    let inputs = lines.map(|line| format!("--input {}", files.add(&line[6..11], line))).join(" ");
    let output = files.add("out.tsv", "what was there before, which is longer than the output will be");
    let (printed, remarks) = node.job(&format!("run wordcount {inputs} --output {output}")).await.unwrap();
    assert_eq!((std::fs::read_to_string(output).unwrap(), printed), (expected.into(), vec![]));
    assert_has(&remarks, "3  records read");
    assert_has(&remarks, "5  lines written");

    assert_eq!(node.job_text(&format!("run wordcount --input {}", files.add("empty", ""))).await, "");
    let latin = files.add("latin", b"caf\xe9 caf\xe9");
    assert_eq!(node.job(&format!("run wordcount --input {latin}")).await.unwrap().0, b"caf\xe9\t2\n");
}

#[tokio::test]
async fn wordcount_sort_and_grep_agree_with_coreutils_on_a_large_text_and_leave_nothing() {
    let (node, files) = (Node::serving("", App::example("search")).await, Files::new());
    let long_line = prose(2, 3 << 20).replace('\n', " ");
    let input = files.add("large", [prose(1, 6 << 20), long_line, prose(3, 3 << 20)].concat());
    let output = async |job: &str| node.job(&format!("run {job} --input {input}")).await.unwrap().0;
    assert!(output("wordcount").await == count_words_with_coreutils(&input));
    assert!(output("sort").await == coreutils("sort", &input));
    let matches = coreutils(&format!("grep -b '^W[0-9]*a' | sed 's|:|\t|; s|^|{input}:|'"), &input);
    assert!(output("grep --param pattern=^W[0-9]*a").await == matches);
    assert_eq!((runs_in(&node.data()), node.blob_files().await), (vec![], vec![]));
}

#[tokio::test]
async fn urlcount_counts_requests_and_says_how_many_lines_had_none() {
    let (node, files) = (Node::serving("", App::example("search")).await, Files::new());
    let line =
        |request| format!("192.0.2.1 - - [04/Jan/2027:09:00:00 +0000] \"{request}\" 200 5 \"-\" \"A B\"\n");
    let log = ["GET /a HTTP/1.1", "POST /b?c=d HTTP/2.0", "-", "GET /a", "\\x16\\x03"].map(line).concat();
    let (output, remarks) =
        node.job(&format!("run urlcount --input {}", files.add("log", log))).await.unwrap();
    assert_eq!(output, b"/a\t2\n/b?c=d\t1\n");
    assert_has(remarks, "2  lines without a request");
}

#[tokio::test]
async fn the_page_finds_documents_in_the_latest_index_and_shows_them_as_text() {
    let (node, files) = (Node::serving("", App::example("search")).await, Files::new());
    assert_has(node.text("app/").await, "Nothing is indexed yet");
    let gale = files.add("docs/gale.txt", "A gale is a strong wind.\nWind, <b>wind</b>!");
    let breeze = files.add("docs/more/breeze.txt", "A breeze is a light wind.");
    files.add("docs/.hidden", "wind");
    let index = node.job_text(&format!("run index --input {}/docs", files.0.path().display())).await;
    assert_has(index, &format!("wind\t{{\"{gale}\":3,\"{breeze}\":1}}\n"));

    let page = node.text("app/?q=WIND").await;
    assert_has(&page, "Found in 2 of 2 documents");
    assert!(page.find("gale.txt") < page.find("breeze.txt"));
    assert_has(node.text("app/?q=light+wind").await, "Found in 1 of 2");
    let page = node.text("app/?q=%3Cb%3E").await;
    assert!(page.contains("Wind, ") && !page.contains("<b>"), "{page}");

    node.job(&format!("run index --input {breeze}")).await.unwrap();
    assert_has(node.text("app/?q=strong").await, "Found in 0 of 1 document.");
}
