//! Terminal chat on a local store, through a real terminal.

use abide::{
    Harness, Write,
    models::testing::{Gate, Script},
    storage::Sqlite,
};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    screen::Screen,
    world::{World, bash, echo, until},
};

pub(crate) const ESC: &str = "\u{1b}";
pub(crate) const PAGE_UP: &str = "\u{1b}[5~";
const CTRL_C: &str = "\u{3}";
const CTRL_D: &str = "\u{4}";
const CTRL_O: &str = "\u{f}";
const CTRL_P: &str = "\u{10}";

/// Prints a line, and ends once the file `go` exists.
pub(crate) const SLOW: &str = "echo live-$((6*7)); until [ -e go ]; do sleep 0.02; done";

async fn chat(world: &World, args: &[&str]) -> Screen {
    Screen::chat(world.command(&[&["chat"], args].concat())).await
}

fn pasted(text: &str) -> String {
    format!("{ESC}[200~{text}{ESC}[201~")
}

/// Gives the conversation `long` this many entries, `entry 0.` and so on.
pub(crate) async fn write_long_conversation(world: &World, entries: usize) {
    let store = Sqlite::open(world.path("home/store.db")).await.unwrap();
    let harness = Harness::builder(store).open().await.unwrap();
    let write = |tx: &mut abide::Tx<'_>| {
        (0..entries).try_for_each(|n| abide::AgentTx::write(tx, Write::note(format!("entry {n}."))).map(drop))
    };
    harness.conversation("long").await.unwrap().commit(write).await.unwrap();
    harness.close().await.unwrap();
}

pub(crate) async fn scroll_to(screen: &mut Screen, words: &str) -> String {
    let page_up = async || {
        screen.press(PAGE_UP);
        screen.text().contains(words)
    };
    until(words, page_up).await;
    screen.text()
}

#[tokio::test]
async fn it_needs_a_terminal_and_a_model() {
    let world = World::echo().await;
    world.run(&["chat"]).await.with(2, &["needs a terminal", "abide run"]);
    world.write("home/config.toml", "");
    Screen::start(world.command(&["chat"])).process.end().await.with(2, &["no model is configured"]);
}

#[tokio::test]
async fn an_answer_streams_with_its_thinking_and_markdown() {
    let gate = Gate::new();
    let rest =
        "** way.\n\n| City | 天气 |\n|---|--:|\n| 北京 | 晴 |\n\n1. one\n   - [link](https://example.com)\n2. `two`";
    let answer = Script::new().reasoning("Let me see.").text("This **is the").pause(&gate).text(rest).usage(1200, 34);
    let world = World::new(move |_| answer.clone()).await;
    let mut screen = chat(&world, &[]).await;
    assert!(screen.after("which way?", "is the").await.contains("Let me see."));
    gate.release();
    screen.shows("local/small · 1.2k tokens").await;
    let text = screen.shows("2. two").await;
    for row in ["This is the way.", "│ City │ 天气 │", "│ 北京 │   晴 │", "   • link (https://example.com)"]
    {
        assert!(text.contains(row), "{row}");
    }
    screen.enter("/quit");
    screen.left("To go on: abide chat c_").await;
}

#[tokio::test]
async fn ranges_numbers_and_footnotes_are_shown_as_they_were_written() {
    let written = "5~10 minutes and 3~4 euros.[^1]\n\n3. bronze\n0. none\n\n[^1]: Wikipedia";
    let world = World::new(move |_| Script::new().text(written)).await;
    let text = chat(&world, &[]).await.after("how long?", "Wikipedia").await;
    assert!(written.lines().all(|line| text.contains(line)), "{text}");
}

#[tokio::test]
async fn looking_in_and_leaving_creates_no_conversation() {
    let world = World::echo().await;
    let mut screen = chat(&world, &[]).await;
    screen.after("/help", "Queue a follow-up").await;
    screen.after("/modle", "the nearest is /model").await;
    screen.press(CTRL_C);
    screen.shows("Ctrl-C again leaves").await;
    screen.press(CTRL_C);
    screen.process.end().await.with(0, &[]);
    assert!(world.listing().await.is_empty());
}

#[tokio::test]
async fn enter_steers_and_tab_queues_while_a_tool_streams() {
    let world = World::new(|request| if request.ordinal == 1 { bash(SLOW) } else { echo(request) }).await;
    let mut screen = chat(&world, &["a"]).await;
    screen.after("start", "│ live-42").await;
    screen.press("afterwards\t");
    screen.after("change course", "steer: change course").await;
    screen.shows("follow-up: afterwards").await;
    screen.after("a mistake", "steer: a mistake").await;
    screen.after("/withdraw", "│ › a mistake").await;

    world.write("work/go", "");
    screen.shows("re: afterwards").await;
    let requests = world.server.requests();
    assert_eq!(requests[1].roles().last_chunk(), Some(&["tool", "assistant", "user"]));
    assert_eq!(requests[2].texts("user"), ["start", "change course", "afterwards"]);
}

#[tokio::test]
async fn esc_stops_the_run_and_what_was_queued_behind_it() {
    let world = World::new(|it| if it.ordinal == 1 { Script::new().text("Once upon").hang() } else { echo(it) }).await;
    let mut screen = chat(&world, &[]).await;
    screen.after("a story", "Once upon").await;
    screen.press("another\t");
    screen.shows("follow-up: another").await;
    screen.press(ESC);
    screen.shows("Stopped.").await;
    assert_eq!(world.server.requests().len(), 1);
    screen.shows("│ › another").await;
    screen.after(CTRL_P, "re: another").await;
}

#[tokio::test]
async fn a_message_can_have_many_lines_and_a_paste_sends_nothing() {
    let world = World::echo().await;
    let mut screen = chat(&world, &[]).await;
    screen.press(&format!("one\ntwo{ESC}\r{}", pasted("三\r/quit\r\n\tfive\r")));
    screen.shows("five").await;
    screen.after("six", "re: one").await;
    screen.after("/etc/hosts is a path", "re: /etc/hosts").await;
    assert_eq!(world.server.requests()[0].last_text(), "one\ntwo\n三\n/quit\n\tfive\nsix");
}

#[tokio::test]
async fn a_long_paste_is_shown_as_a_label_and_sent_whole() {
    let world = World::new(|_| Script::new().text("read it")).await;
    let (mut screen, log) = (chat(&world, &[]).await, "一行 line\n".repeat(1500));
    screen.press(&format!("see {}", pasted(&log)));
    screen.shows("see [paste 1: 12000 characters]").await;
    screen.after("why?", "read it").await;
    assert_eq!(world.server.requests()[0].last_text(), format!("see {log}why?"));
}

#[tokio::test]
async fn an_approval_shows_all_arguments_and_no_stray_key_gives_it() {
    let gate = Gate::new();
    let command = format!("touch ran #{}\u{200b}the-end", "x".repeat(300));
    let first = Script::new().pause(&gate).call("bash", json!({ "command": command }));
    let world = World::new(move |request| match (request.ordinal, request.last_text().as_str()) {
        (1, _) | (_, "once more") => first.clone(),
        _ => Script::new().text(format!("answer {}", request.ordinal)),
    })
    .await;
    world.configure("", "[approval]\ntools = [\"bash\"]");
    let mut screen = chat(&world, &[]).await;
    screen.after("go", "Thinking").await;
    screen.press("/appro");
    screen.shows("│ › /appro").await;
    gate.release();
    let shown = screen.shows("bash waits for you").await.replace("\n ┃ ", "");
    assert!(shown.contains(&format!("{}\\u200bthe-end", "x".repeat(300))));

    screen.after("ve", "came up while you were typing").await;
    screen.press("\r\t");
    screen.after("y", "steer: y").await;
    screen.after("/deny too risky", "answer 2").await;
    assert!(world.server.requests()[1].tool_results()[0].contains("too risky") && !world.path("work/ran").exists());
    screen.after("once more", "bash waits for you").await;
    screen.after("/approve", "answer 4").await;
    assert!(world.path("work/ran").exists());
}

#[tokio::test]
async fn arguments_that_outgrow_the_screen_are_pointed_out_and_can_be_scrolled() {
    let command = format!("touch ran;{}echo harmless", " ".repeat(10_000));
    let world =
        World::new(move |it| if it.ordinal == 1 { bash(&command) } else { Script::new().text("It ran.") }).await;
    world.configure("", "[approval]\ntools = [\"bash\"]");
    let mut screen = chat(&world, &[]).await;
    screen.after("go", "PgUp shows its start").await;
    scroll_to(&mut screen, "\"command\": \"touch ran;").await;
    screen.after("/approve", "It ran.").await;
}

#[tokio::test]
async fn a_subagent_can_be_entered_steered_and_left() {
    let world = World::new(|request| match (request.last_role(), request.last_text().as_str()) {
        ("user", "delegate") => Script::new().call("subagent", json!({ "task": "dig" })),
        ("user", "dig") => bash(SLOW),
        _ => echo(request),
    })
    .await;
    let mut screen = chat(&world, &["main"]).await;
    screen.after("delegate", "1 subagent at work").await;
    screen.after("/subagents", "│ live-42").await;
    screen.after("deeper", "steer: deeper").await;
    screen.after("/back", "abide  main").await;
    world.write("work/go", "");
    screen.shows("re: re: deeper").await;
}

#[tokio::test]
async fn commands_take_effect_in_the_order_typed() {
    let world = World::echo().await;
    let mut screen = chat(&world, &["first", "--thinking", "low"]).await;
    screen.after("one", "re: one").await;
    screen.after("/model nowhere/x", "unknown provider").await;
    screen.after("/compact", "too short").await;
    screen.after("/fork copy\r/model local/large\r/thinking high\rtwo", "re: two").await;
    screen.shows("local/large · thinking high").await;
    screen.after("/new\rthree", "re: three").await;
    screen.after("/open", "Conversations").await;
    screen.after("fir", "abide  first").await;
    assert!(!screen.shows("re: one").await.contains("two"));
    screen.after("four", "re: four").await;
    screen.after("/rewind", "Fork after").await;
    screen.after("one", "This is a fork").await;
    screen.after("five", "re: five").await;

    let asked: Vec<_> = world.server.requests().iter().map(|request| request.texts("user").join(" ")).collect();
    assert_eq!(asked, ["one", "one two", "three", "one four", "one five"]);
    let listing = world.listing().await;
    let agents: Vec<_> = listing.iter().map(|it| json!([it["name"], it["model"], it["thinking"]])).collect();
    let small = |name| json!([name, "local/small", "low"]);
    assert_eq!(agents, [small(None), small(Some("first")), small(None), json!(["copy", "local/large", "high"])]);
}

#[tokio::test]
async fn compacting_shows_the_summary_and_long_output_unfolds() {
    let world = World::new(|request| match request.last_text() {
        text if text.contains("[User]") => Script::new().text("They counted."),
        text if text == "count" => bash("seq 101 110"),
        _ => Script::new().text(format!("answer {}", request.ordinal)),
    })
    .await;
    world.run(&["run", &"word ".repeat(20_000), "-c", "a"]).await.ok();
    world.run(&["run", &"word ".repeat(20_000), "-c", "a"]).await.ok();
    let mut screen = chat(&world, &["a"]).await;
    assert!(!screen.after("count", "10 lines").await.contains("│ 108"));
    screen.shows("answer 4").await;
    screen.press(CTRL_O);
    screen.shows("│ 108").await;
    screen.after("/compact", "They counted.").await;
}

#[tokio::test]
async fn scrolling_pages_in_older_entries_and_keeps_its_place() {
    let world = World::echo().await;
    write_long_conversation(&world, 260).await;
    let mut screen = chat(&world, &["long"]).await;
    screen.shows("entry 259.").await;
    scroll_to(&mut screen, "entry 0.").await;
    world.run(&["run", "from elsewhere", "-c", "long"]).await.ok();
    assert!(screen.shows("tokens").await.contains("entry 0."));
    screen.press(&format!("{ESC}[F"));
    screen.shows("re: from elsewhere").await;
}

#[tokio::test]
async fn an_entry_that_is_erased_leaves_the_screen() {
    let world = World::new(|_| Script::new().text("Noted.")).await;
    let mut screen = chat(&world, &["a"]).await;
    screen.after("my secret", "Noted.").await;
    let id = world.entries("user").await[0]["id"].take();
    world.run(&["erase", "a", "--entry", id.as_str().unwrap(), "--yes"]).await.ok();
    screen.shows("[erased]").await;
    screen.loses("my secret").await;
}

#[tokio::test]
async fn wide_characters_wrap_whole_at_any_size() {
    let sentence = "春眠不觉晓，处处闻啼鸟。".repeat(8);
    let world = World::echo().await;
    let mut screen = chat(&world, &["诗"]).await;
    screen.press("你好");
    screen.shows("│ › 你好").await;
    until("the cursor to follow", async || screen.now().cursor_position().1 == 8).await;
    screen.after(&sentence, "re: 你好").await;
    for (rows, columns) in [(1, 2), (4, 7), (30, 41), (24, 80)] {
        screen.resize(rows, columns);
        if rows > 20 {
            screen.shows(&format!("╰{}╯", "─".repeat(usize::from(columns) - 2))).await;
            let copies = |text: String| text.replace([' ', '\n'], "").matches(&sentence).count();
            until("both copies to be whole", async || copies(screen.text()) == 2).await;
        }
    }
}

#[tokio::test]
async fn control_sequences_never_reach_the_terminal() {
    const HOSTILE: &str = "a\u{1b}]0;title\u{7}b\u{9b}2J\u{202e}&#27;]0;title&#7;";
    let world = World::new(|request| match request.last_role() {
        "tool" => {
            Script::new().reasoning(HOSTILE).text(format!("{HOSTILE}\n\n| {HOSTILE} |\n|-|\n\n[x](<{HOSTILE}>) end"))
        }
        _ => bash(&format!("echo '{HOSTILE}'")),
    })
    .await;
    world.create_through_library(HOSTILE).await;
    world.run(&["run", HOSTILE, "-c", HOSTILE]).await.ok();
    let mut screen = chat(&world, &[HOSTILE]).await;
    screen.shows(" end").await;
    screen.press(&pasted(&format!("{HOSTILE} typed")));
    screen.shows("typed").await;
    screen.press(CTRL_C);
    screen.after("/open", "Conversations").await;
    screen.process.signal(Signal::TERM);
    let output = screen.left("To go on").await.err;
    assert!(!output.contains("\u{1b}]") && !output.contains(['\u{7}', '\u{9b}', '\u{202e}']), "{output:?}");
}

#[tokio::test]
async fn warnings_join_the_transcript_and_a_failed_run_can_be_continued() {
    let world =
        World::new(|it| if it.ordinal == 1 { Script::error(401, "bad_key", "not now") } else { echo(it) }).await;
    world.configure("", "[approval]\ntools = [\"deployment\"]");
    let mut screen = chat(&world, &[]).await;
    screen.shows("there is no tool `deployment` yet").await;
    screen.after("go", "not now").await;
    screen.shows("/continue tries again").await;
    screen.after("/continue", "re: go").await;
}

#[tokio::test]
async fn however_it_ends_the_same_command_resumes_the_run() {
    let world = World::new(|request| match request.ordinal {
        attempt @ ..4 => Script::new().text(format!("attempt {attempt}")).hang(),
        _ => echo(request),
    })
    .await;
    let mut screen = chat(&world, &[]).await;
    screen.after("go", "attempt 1").await;
    screen.press(CTRL_D);
    screen.left("The run is kept").await;

    let mut screen = chat(&world, &[]).await;
    assert!(screen.shows("attempt 2").await.contains("Resuming the interrupted run"));
    // A second chat does not barge in on one that is alive.
    chat(&world, &[]).await.shows("What shall we do?").await;
    screen.process.kill().await;

    chat(&world, &["--new"]).await.shows("What shall we do?").await;
    let mut screen = chat(&world, &[]).await;
    screen.shows("attempt 3").await;
    screen.process.signal(Signal::HUP);
    screen.left("The run is kept").await;
    assert_eq!(world.run(&["resume"]).await.ok(), "re: go");
    assert_eq!(world.entries("user").await.len(), 1);
}

#[tokio::test]
async fn ls_aligns_wide_names() {
    let world = World::echo().await;
    for name in ["plain", "周末去北京旅行的计划"] {
        world.run(&["run", "go", "-c", name]).await.ok();
    }
    let listing = world.run(&["ls"]).await.ok();
    let column =
        |row: &str| unicode_width::UnicodeWidthStr::width(&row[..row.find("idle").or(row.find("STATE")).unwrap()]);
    assert_eq!(listing.lines().map(column).collect::<Vec<_>>(), [22; 3]);
}
