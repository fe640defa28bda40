//! HTML reports in a real browser.

use crate::reports::{CHECKUP, FIXTURES};
use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc;

struct Loaded {
    dom: String,
    console: Vec<String>,
    requests: Vec<String>,
}

/// Serves the page from this process, so that every request for it or beside it is seen.
fn load(chromium: &Path, page: String) -> Loaded {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (seen, requests)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            seen.send(head.into_iter().next()).ok();
            write!(&stream, "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{page}").ok();
        }
    });
    let profile = Dir::new();
    let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync \
                 '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --no-proxy-server";
    let line = format!(
        "{} --headless {sandbox} {quiet} --user-data-dir={profile} --enable-logging=stderr --dump-dom http://{address}/",
        chromium.display()
    );
    let ended = command(&line).succeeds();
    let console = ended.err.lines().filter(|line| line.contains(":CONSOLE")).map(Into::into).collect();
    Loaded { dom: ended.out, console, requests: requests.try_iter().flatten().collect() }
}

#[test]
fn every_kind_of_report_has_charts_no_error_and_no_request() {
    let chromium = need!(program("chromium"));
    let control = load(&chromium, "<img src=x><script>undefined()</script>".into());
    assert!(!control.console.is_empty() && control.requests.len() > 1, "the test must be able to see both");

    let mut files: Vec<String> = names(FIXTURES).iter().map(|name| format!("{FIXTURES}/{name}")).collect();
    files.push(CHECKUP.into());
    for file in files {
        let page = load(&chromium, seqscan(&format!("report {file} --html -")).succeeds().out);
        assert_eq!((page.console, page.requests), (Vec::new(), vec!["GET / HTTP/1.1".to_string()]), "{file}");
        assert!(page.dom.matches("<svg").count() >= 2 && page.dom.contains("<table"), "{file}");
        assert!(
            page.dom.find("class=\"verdict\"").unwrap() < page.dom.find("<svg").unwrap()
                && page.dom.contains("To repeat this run")
        );
    }
}
