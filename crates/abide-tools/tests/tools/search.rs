//! `grep` and `find`.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use abide_harness::{
    ToolOutput,
    environment::{Environment, Environments},
};
use abide_tools::{InMemory, Local, extensions, search};
use serde_json::{Value, json};

use crate::{
    agent::{Agent, assert_has},
    support::{args, assert_error, local, one_file, site},
};

async fn grep(env: &dyn Environment, arguments: Value) -> ToolOutput {
    search::grep(env, args(arguments)).await.unwrap()
}

async fn find(env: &dyn Environment, arguments: Value) -> ToolOutput {
    search::find(env, args(arguments)).await.unwrap()
}

fn lines(output: ToolOutput) -> Vec<String> {
    output.text.unwrap().lines().map(Into::into).collect()
}

async fn fill(env: &dyn Environment, files: &[(&str, &str)]) {
    for (path, content) in files {
        env.write(Path::new(path), content.as_bytes().into()).await.unwrap();
    }
}

#[tokio::test]
async fn ignore_files_hold_from_above_and_below_with_or_without_a_repository_in_any_environment() {
    let (_directory, disk) = local().await;
    for env in [disk, InMemory::new().open(site("/项目 one")).await.unwrap()] {
        let rules =
            [(".gitignore", "\u{feff}*.log\r\n/top\r\nbuild/\r\n!keep.log"), ("a/.gitignore", "!x.log\nown\n[\n")];
        fill(&*env, &rules).await;
        let files = ["top", "x.log", "keep.log", ".hidden", "own", "a/top", "a/x.log", "a/b/own", "a/b/y.log", "a/b/z"];
        let inner = ["a/build/z", "repo/.git/config", "repo/x.log", "repo/mine", "文 件"];
        fill(&*env, &files.iter().chain(&inner).map(|path| (*path, "hit")).collect::<Vec<_>>()).await;
        fill(&*env, &[("repo/.git/info/exclude", "mine")]).await;

        let found = [".hidden", "a/b/z", "a/top", "a/x.log", "keep.log", "own", "repo/x.log", "文 件"];
        assert_eq!(lines(grep(&*env, json!({ "pattern": "hit" })).await), found.map(|path| format!("{path}:1:hit")));
        assert_eq!(lines(find(&*env, json!({ "pattern": "*", "path": "a/b" })).await), ["a/b/z"]);
        assert_eq!(lines(find(&*env, json!({ "pattern": "*", "path": "a/build" })).await), ["a/build/z"]);
        assert_eq!(lines(grep(&*env, json!({ "pattern": "hit", "path": "x.log" })).await), ["x.log:1:hit"]);
        assert_has(&find(&*env, json!({ "pattern": "y.log" })).await.diagnostics[0], &["include_ignored"]);
        assert_eq!(lines(find(&*env, json!({ "pattern": "y.log", "include_ignored": true })).await), ["a/b/y.log"]);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn random_ignore_files_exclude_what_they_do_in_real_git() {
    let (directory, env) = local().await;
    let git = |words: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&directory);
        String::from_utf8(git.args(words).output().unwrap().stdout).unwrap()
    };
    git(&["init", "-q"]);
    let folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/"];
    for (folder, name) in folders.iter().flat_map(|folder| ["x.c", "y.c", "x.h"].map(|name| (folder, name))) {
        fs::create_dir_all(directory.path().join(folder)).unwrap();
        fs::write(directory.path().join(folder).join(name), "hit").unwrap();
    }
    let patterns = ["a", "b/", "/a", "*.c", "x.*", "/x.h", "a/*", "a/**", "**/b/y.c", "a/**/x.c", "*", "*/", "[xy].h"];
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        for folder in folders {
            let count = random.usize(..3);
            let mut rule = || format!("{}{}\n", ["", "!"][random.usize(..2)], random.choice(patterns).unwrap());
            fs::write(directory.path().join(folder).join(".gitignore"), (0..count).map(|_| rule()).collect::<String>())
                .unwrap();
        }
        let listed = git(&["ls-files", "--others", "--exclude-standard"]);
        let expected: Vec<_> = listed.lines().filter(|path| !path.ends_with(".gitignore")).collect();
        let found = lines(grep(&*env, json!({ "pattern": "hit" })).await);
        assert_eq!(
            Vec::from_iter(found.iter().filter_map(|line| line.strip_suffix(":1:hit"))),
            expected,
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn globs_match_names_at_any_depth_or_paths_from_the_start() {
    let env = InMemory::new().open(site("/w")).await.unwrap();
    fill(&*env, &[("README.md", "x"), ("src/a.rs", "x"), ("src/deep/b.rs", "x"), ("src/c.ts", "x")]).await;
    for (pattern, path, expected) in [
        ("*.rs", "", &["src/a.rs", "src/deep/b.rs"][..]),
        ("./src/*.{rs,ts}", "", &["src/a.rs", "src/c.ts"]),
        ("src/**/b.*", "src", &["src/deep/b.rs"]),
        ("deep/*", "/w/src", &["src/deep/b.rs"]),
        ("readme*", "", &["README.md"]),
        ("Readme*", "", &["No matches."]),
        ("deep/", "", &["src/deep/"]),
    ] {
        assert_eq!(lines(find(&*env, json!({ "pattern": pattern, "path": path })).await), expected, "{pattern}");
    }
    assert_eq!(
        lines(grep(&*env, json!({ "pattern": "X", "ignore_case": true, "glob": "*.ts" })).await),
        ["src/c.ts:1:x"]
    );
    assert_error(&find(&*env, json!({ "pattern": "{a" })).await, "glob is not valid");
    assert_error(&grep(&*env, json!({ "pattern": "f(" })).await, "unclosed group");
    assert_error(&grep(&*env, json!({ "pattern": "x", "path": "scr" })).await, "Did you mean src?");
}

#[tokio::test]
async fn matches_come_with_their_context_however_the_file_was_saved() {
    let (_, env) = one_file("\u{feff}hit\r\n2\r\n3\r\n4\r\n5\r\nhit\r\n7\r\nhit").await;
    let expected = ["file:1:hit", "file-2-2", "--", "file-5-5", "file:6:hit", "file-7-7", "file:8:hit"];
    assert_eq!(lines(grep(&*env, json!({ "pattern": "^hit$", "context": 1 })).await), expected);
}

#[tokio::test]
async fn a_file_in_another_encoding_is_named_where_it_could_hide_a_match() {
    let files = InMemory::new().with_file("latin", b"\ncaf\xe9 noir").with_file("wide", b"\xff\xfec\0");
    let env =
        files.with_file("plain", "café noir").with_file(".gitignore", b"\xff\xfep\0").open(site("/")).await.unwrap();
    let output = grep(&*env, json!({ "pattern": "caf.*noir" })).await;
    assert_has(output.diagnostics.concat(), &["rules in /.gitignore do not work", "search wide: it is UTF-16"]);
    assert!(!output.diagnostics.concat().contains("latin"));
    assert_eq!(lines(output), ["latin:2:caf\u{fffd} noir", "plain:1:café noir"]);
    let output = grep(&*env, json!({ "pattern": "café" })).await;
    assert_has(output.diagnostics.concat(), &["search latin: it is not UTF-8 at line 2"]);
}

#[tokio::test]
async fn globs_and_rules_match_names_however_their_accents_are_encoded() {
    for (saved, typed) in [("\u{e9}", "e\u{301}"), ("e\u{301}", "\u{e9}")] {
        let env = InMemory::new().open(site(format!("/{saved}"))).await.unwrap();
        let (kept, ignored) = (format!("{saved}.txt"), format!("{saved}.log"));
        fill(&*env, &[(&kept, ""), (&ignored, ""), (".gitignore", &format!("/{typed}.log"))]).await;
        assert_eq!(lines(find(&*env, json!({ "pattern": format!("{typed}.*") })).await), [kept]);
    }
}

#[tokio::test]
async fn a_large_file_is_searched_to_its_end_and_a_long_line_is_shown_around_its_match() {
    let long = format!("{0}needle{0}", "文".repeat(100_000));
    let (_, env) = one_file(format!("{}{long}\nneedle", "filler\n".repeat(50_000))).await;
    let found = lines(grep(&*env, json!({ "pattern": "needle" })).await);
    assert_has(&found[0], &["file:50001:…文", "文needle文", "文…"]);
    assert!(found[0].len() < 500);
    assert_eq!(found[1..], ["file:50002:needle"]);
}

#[tokio::test]
async fn what_is_left_out_is_said() {
    let (_, env) = one_file(format!("{}\n", "hit ".repeat(50)).repeat(1000)).await;
    let output = grep(&*env, json!({ "pattern": "hit", "limit": 0 })).await;
    assert_has(&output.diagnostics[0], &["more than 100"]);
    assert_eq!(lines(output).len(), 100);
    let output = grep(&*env, json!({ "pattern": "hit", "limit": 1000 })).await;
    assert_has(&output.diagnostics[0], &["more than fits"]);
    assert!(output.text.unwrap().len() <= 50_000);

    let (_, env) = one_file("hit\0").await;
    assert_has(&grep(&*env, json!({ "pattern": "hit" })).await.diagnostics[0], &["binary"]);
    let (_, env) = one_file(vec![b'x'; 17 << 20]).await;
    assert_has(&grep(&*env, json!({ "pattern": "hit" })).await.diagnostics[0], &["line 1 is over 16 MiB"]);
}

#[tokio::test]
async fn links_and_pipes_are_named_but_not_opened() {
    let (directory, env) = local().await;
    fill(&*env, &[("file", "hit")]).await;
    symlink(".", directory.path().join("loop")).unwrap();
    assert!(Command::new("mkfifo").arg(directory.path().join("pipe")).status().unwrap().success());
    assert_eq!(lines(grep(&*env, json!({ "pattern": "hit" })).await), ["file:1:hit"]);
    assert_eq!(lines(find(&*env, json!({ "pattern": "*" })).await), ["file", "loop", "pipe"]);
    assert_error(&grep(&*env, json!({ "pattern": "hit", "path": "pipe" })).await, "pipe or socket");
}

#[tokio::test]
async fn a_shared_conversation_searches_only_its_own_files_and_needs_no_approval() {
    let (outside, env) = local().await;
    fill(&*env, &[("key", "hit"), (".gitignore", "open"), ("room/open", "hit"), ("room/home/key", "hit")]).await;
    let room = outside.path().join("room");
    for (target, link) in [("..", "up"), ("..", "\u{fa}p"), ("../key", "link"), ("../.gitignore", ".gitignore")] {
        symlink(target, room.join(link)).unwrap();
    }
    let machine = Local::new().private(room.join("home"));
    let agent = Agent::new(|builder| builder.environments(machine).install(extensions::search_files())).await;
    agent.chat.share_in(Some(room)).await.unwrap();

    assert_eq!(agent.call("grep", json!({ "pattern": "hit" })).await.text(), "open:1:hit\n");
    assert_eq!(agent.call("find", json!({ "pattern": "{key,home}" })).await.text(), "No matches.");
    for path in ["..", "u\u{301}p", "up", "link", "home", outside.path().to_str().unwrap()] {
        assert_has(agent.call("grep", json!({ "pattern": "hit", "path": path })).await.text(), &["only its own files"]);
    }
}

#[tokio::test]
async fn a_large_file_gives_what_matching_each_of_its_lines_does() {
    let (_directory, env) = local().await;
    let patterns = ["^hit$", r"\Ahit", r"hit\z", "(?-m)^hit", r"\bhit\b", "a.hit", r"x\s+x", "caf. hit", "^$"];
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file = vec![&b"x some words that fill a line, and do not match x"[..]; 20_000];
        for rare in [&b"hit"[..], b"a\rhit", b"caf\xe9 hit", b""] {
            // The first piece that is read ends about here.
            file[if random.bool() { random.usize(5135..5250) } else { random.usize(200..19_990) }] = rare;
        }
        let end = if seed % 2 == 0 { &b"\n"[..] } else { b"\r\n" };
        env.write(Path::new("f"), file.join(end)).await.unwrap();
        for pattern in patterns {
            let regex = regex::Regex::new(pattern).unwrap();
            let hits = (1usize..).zip(&file).filter(|(_, line)| regex.is_match(&String::from_utf8_lossy(line)));
            let shown = std::collections::BTreeSet::from_iter(hits.flat_map(|(at, _)| at - 2..=at + 2));
            let found = grep(&*env, json!({ "pattern": pattern, "context": 2 })).await.text.unwrap();
            let numbers = found.split('\n').filter_map(|line| line.split([':', '-']).nth(1)?.parse::<usize>().ok());
            assert_eq!(Vec::from_iter(numbers), Vec::from_iter(shown), "{pattern} with seed {seed}");
        }
    }
}
