//! `abide backup`, `export`, `import` and `restored`. Effects are counted in a file, outside the store.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    listening::Listening,
    screen::Screen,
    scripts::obey,
    world::{Process, World, until},
};

const WENT_ON: [&str; 3] = ["restored", "--original", "went-on"];
const STOPPED: [&str; 3] = ["restored", "--original", "stopped"];

fn on<'a>(store: &'a str, args: &[&'a str]) -> Vec<&'a str> {
    [args, &["--store", store]].concat()
}

/// A world in which a live command waits for approval of an effect, and that approval's id.
async fn awaiting_approval(store: &str) -> (World, Process, String) {
    let world = World::running("echo ran >> effects").await;
    world.configure("", "[approval]\ntools = [\"bash\"]");
    let run = world.start(&on(store, &["run", "go", "-c", "job"]));
    let said = run.says("abide approve ").await;
    let id = said.split("abide approve ").nth(1).unwrap().split_whitespace().next().unwrap().into();
    (world, run, id)
}

async fn a_backup_does_not_repeat_an_effect_that_came_after_it(store: &str) {
    let (world, run, approval) = awaiting_approval(store).await;
    world.run(&on(store, &["backup", "备份 1.db"])).await.with(0, &["conversations: 1"]);
    world.run(&on(store, &["backup", "备份 1.db"])).await.with(2, &["exists"]);
    assert_eq!(fs::metadata(world.path("work/备份 1.db")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(world.path("work")).unwrap().filter(|it| !format!("{it:?}").contains("old.db")).count(), 1);
    world.run(&on(store, &["approve", &approval])).await.ok();
    run.end().await.ok();

    fs::copy(world.path("work/备份 1.db"), world.path("home/store.db")).unwrap();
    world.run(&["show", "job"]).await.with(0, &["This store is a copy", "abide restored"]);
    world.run(&["approve", &approval]).await.with(0, &["This store is a copy", "abide restored --original went-on"]);
    world.run(&["resume"]).await.with(1, &["nothing is resumed"]);
    world.run(&["run", "go", "-c", "job"]).await.with(1, &["decide that first"]);
    assert!(world.run(&["doctor", "job"]).await.with(1, &[]).out.contains("before the store was restored"));
    let server = Listening::start(&world, &["serve"]).await;
    assert!(server.get("session").await["notice"].as_str().unwrap().contains("abide restored"));
    assert_eq!(server.get("conversations/job/diagnosis").await["items"][0]["cause"], "restored");

    assert!(world.run(&WENT_ON).await.ok().contains("Tasks stopped: 2"));
    let needs = server.get("attention").await["items"].take();
    let kinds: Vec<_> = needs.as_array().unwrap().iter().map(|need| need["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["unknown_effect", "failed_run"]);
    assert_eq!(server.get("session").await["notice"], Value::Null);
    server.kill().await;
    world.run(&["resume"]).await;
    assert_eq!(world.listing().await[0]["state"], "failed");
    assert_eq!(world.read("work/effects"), "ran\n");
    // Without the provider, the doctor has no server to ask.
    world.write("empty.toml", "");
    for command in [&["show", "job"][..], &["doctor", "job"], &["doctor", "--config", "~/empty.toml"]] {
        let advice = world.run(command).await.out;
        assert!(advice.contains("abide run --conversation job") && !advice.contains("abide continue"), "{advice}");
    }
    assert!(!Screen::chat(world.command(&["chat", "job"])).await.shows("tell the agent").await.contains("/continue"));
    world.run(&WENT_ON).await.with(2, &["nothing to decide"]);
}

#[tokio::test]
async fn a_backup_of_sqlite_does_not_repeat_an_effect_that_came_after_it() {
    a_backup_does_not_repeat_an_effect_that_came_after_it("old.db").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_backup_of_postgres_does_not_repeat_an_effect_that_came_after_it() {
    a_backup_does_not_repeat_an_effect_that_came_after_it(&crate::cluster::new_store()).await;
}

#[tokio::test]
async fn reading_a_backup_leaves_it_as_it_is_and_suggests_no_change_to_it() {
    let world = World::echo().await;
    world.run(&["run", "swordfish", "-c", "chat"]).await.ok();
    world.run(&["backup", "copy.db"]).await.ok();
    let taken = fs::read(world.path("work/copy.db")).unwrap();
    for command in [&["search", "swordfish"][..], &["ls"], &["show", "chat"], &["export", "-"]] {
        let ended = world.run(&on("copy.db", command)).await.with(0, &["This store is a copy"]);
        assert!(ended.out.contains("swordfish") && !ended.err.contains("--original"), "{ended:?}");
        assert!(fs::read(world.path("work/copy.db")).unwrap() == taken, "{command:?} changed it");
    }
}

async fn work_survives_a_move_through(stores: &[&str]) {
    let (world, run, approval) = awaiting_approval(stores[0]).await;
    run.kill().await;
    let show = async |store| world.run(&on(store, &["show", "job", "--json"])).await.ok();
    for [from, to] in stores.array_windows() {
        let pipe = r#"set -o pipefail; "$0" export - --store "$1" | "$0" import - --store "$2""#;
        let mut command = world.program("bash");
        Process::start(command.args(["-c", pipe, crate::world::BINARY, from, to])).end().await.with(0, &["Imported"]);
        assert_eq!(show(from).await, show(to).await);
    }
    let last = stores[stores.len() - 1];
    assert!(world.run(&on(last, &STOPPED)).await.ok().contains("Tasks released: 2"));
    assert!(!world.run(&on(last, &["approve", &approval])).await.with(0, &[]).err.contains("is a copy"));
    world.run(&on(last, &["resume"])).await.ok();
    assert_eq!(world.read("work/effects"), "ran\n");
}

#[tokio::test]
async fn work_survives_a_move_to_jsonl_and_back() {
    work_survives_a_move_through(&["old.db", "jsonl:log", "new.db"]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn work_survives_a_move_through_postgres() {
    let (first, second) = (crate::cluster::new_store(), crate::cluster::new_store());
    work_survives_a_move_through(&["old.db", &first, "jsonl:log", &second]).await;
}

#[tokio::test]
async fn a_reminder_that_was_due_is_dropped_while_later_ones_and_new_conversations_go_on() {
    let world = World::new(obey).await;
    for when in [json!({ "after": "1s" }), json!({ "after": "1h" }), json!({ "cron": "0 9 29 2 *" })] {
        let mut arguments = when;
        arguments["text"] = "Tea.".into();
        world
            .run(&["run", &format!("schedule {arguments}"), "-c", &format!("c{}", world.listing().await.len())])
            .await
            .ok();
        if arguments["after"] == "1s" {
            let is_due = async || world.run(&["doctor", "c0"]).await.out.contains("no process is running it");
            until("the reminder is due", is_due).await;
        }
    }
    world.run(&["backup", "copy.db"]).await.ok();
    let server = Listening::start(&world, &on("copy.db", &["serve"])).await;
    assert_eq!(world.run(&on("copy.db", &["run", "hello", "-c", "c1"])).await.ok(), "re: hello");
    let before = server.get("schedules").await["items"].take();

    world.run(&on("copy.db", &WENT_ON)).await.ok();
    let times = |schedules: &[Value]| schedules.iter().map(|it| it["next_at"].clone()).collect::<Vec<_>>();
    let after = server.get("schedules").await["items"].take();
    assert_eq!(times(after.as_array().unwrap()), times(&before.as_array().unwrap()[1..]));
    assert!(server.entries("c0").await.iter().all(|entry| entry["author"] != "schedule"));
}

#[tokio::test]
async fn an_import_takes_a_file_as_editors_save_it_and_refuses_a_damaged_one_by_its_line() {
    let world = World::echo().await;
    world.run(&["run", "swordfish", "-c", "chat"]).await.ok();
    world.run(&["export", "all.jsonl"]).await.ok();
    world.run(&["export", "all.jsonl"]).await.with(2, &["exists"]);
    world.run(&["import", "all.jsonl"]).await.with(2, &["not empty"]);
    world.run(&["import", "../home/store.db", "--store", "new.db"]).await.with(2, &["this is a backup"]);

    let text = world.read("work/all.jsonl");
    let lines: Vec<_> = text.lines().collect();
    let (last, cut) = (format!("line {}:", lines.len()), format!("line {}:", lines.len() - 1));
    let faults: [(String, [&str; 2]); 7] = [
        (lines[..lines.len() - 1].join("\n"), [&cut, "cut short"]),
        (text[..lines[0].len() + 20].into(), ["line 2:", "cut short"]),
        (text.replacen(r#"{"conversation""#, r#"{"conservation""#, 1), ["line 2:", "damaged"]),
        (text.replace("swordfish", "swordfist"), [&last, "checksum"]),
        (text.replace(r#""abide_export":1"#, r#""abide_export":2"#), ["line 1:", "upgrade Abide"]),
        (text.repeat(2), ["line", "after the end marker"]),
        (String::new(), ["line 1:", "not the start"]),
    ];
    for (damaged, words) in faults {
        world.write("work/bad.jsonl", &damaged);
        for store in ["new.db", "jsonl:new"] {
            world.run(&on(store, &["import", "bad.jsonl"])).await.with(2, &words);
        }
        assert_eq!(fs::read_dir(world.path("work")).unwrap().count(), 2);
    }
    world.write("work/saved.jsonl", &format!("\u{feff}{}", lines.join("\r\n")));
    world.run(&["import", "saved.jsonl", "--store", "new.db"]).await.with(0, &["abide restored"]);
    assert!(world.run(&["search", "swordfish", "--store", "new.db"]).await.ok().contains("chat"));
}

#[tokio::test]
async fn an_import_that_is_asked_to_stop_leaves_nothing_behind() {
    let world = World::echo().await;
    world.run(&["run", "hi"]).await.ok();
    let export = world.run(&["export", "-"]).await.ok();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let import = Process::start(world.command(&on("new.db", &["import", "-"])).stdin(reader));
    // More blank lines than a pipe holds, so that the import is under way once they are written.
    let start = export.lines().next().unwrap().to_owned() + &(" ".repeat(1000) + "\n").repeat(1000);
    std::io::Write::write_all(&mut writer, start.as_bytes()).unwrap();
    import.signal(Signal::TERM);
    drop(writer);
    assert!(import.end().await.code.is_some_and(|code| code != 0));
    assert_eq!(fs::read_dir(world.path("work")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_killed_import_leaves_no_store_that_can_be_used() {
    let world = World::echo().await;
    for store in ["new.db", "jsonl:new"] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, b"{\"abide_export\":1}\n").unwrap();
        let import = Process::start(world.command(&on(store, &["import", "-"])).stdin(reader));
        let has_begun = async || match store {
            "new.db" => fs::read_dir(world.path("work")).unwrap().count() > 0,
            _ => world.run(&on(store, &["ls"])).await.err.contains("has not finished"),
        };
        until("the import has begun", has_begun).await;
        import.kill().await;
    }
    assert!(!world.path("work/new.db").exists());
    for command in [&["run", "hi"][..], &STOPPED, &["export", "-"]] {
        world.run(&on("jsonl:new", command)).await.with(2, &["finished"]);
    }
}
