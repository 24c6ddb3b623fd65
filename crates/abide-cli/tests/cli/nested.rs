//! Scripts and their calls on each of the terminal's screens.

use abide::models::testing::Script;
use reqwest::Method;
use serde_json::json;

use crate::{
    chat::SLOW,
    listening::Listening,
    screen::Screen,
    world::{Process, World, bash, until},
};

const CTRL_O: &str = "\u{f}";

/// It hides a letter, a change of direction and the end of a comment.
const SLY: &str = "const \u{3164} = `a${/\"/.source}\u{202e}b`; // c\u{2028}await tools.bash({ command: 'touch ran' });\n\n\treturn 1;";

async fn scripted(code: String) -> World {
    World::new(move |request| match request.last_role() {
        "tool" => Script::new().text("All done."),
        _ => Script::new().call("run_code", json!({ "code": code })),
    })
    .await
}

/// A failure, a call that lasts until the file `go` exists, and then a thousand quick ones.
async fn busy() -> World {
    let slow = json!({ "command": SLOW });
    let world = scripted(format!(
        "await tools.read({{ path: 'absent' }}).catch(() => 0);\nawait tools.bash({slow});\n\
         for (let n = 0; n < 1000; n++) await tools.read({{ path: 'note' }});\nreturn 'read ' + 'them';"
    ))
    .await;
    world.write("work/note", "milk");
    world
}

#[tokio::test]
async fn the_chat_shows_calls_below_their_script_and_only_a_few_of_a_thousand() {
    for is_remote in [false, true] {
        let world = busy().await;
        let server = if is_remote { Some(Listening::start(&world, &["serve"]).await) } else { None };
        let mut command = world.command(&["chat"]);
        command.args(server.iter().flat_map(|server| ["--server".into(), server.url()]));
        let mut screen = Screen::chat(command).await;
        screen.enlarge(50, 100).await;
        let live = screen.after("go", "\n     │ live-42").await;
        assert!(
            live.contains("\n   1 await tools.read({ path: 'absent' })") && live.contains("\n   ○ bash "),
            "{live}"
        );

        world.write("work/go", "");
        let done = screen.shows("All done.").await;
        assert!(done.contains("\n   ✗ read (failed) absent") && done.contains("… 1002 calls in all"), "{done}");
        assert_eq!(done.matches("✓ read note").count(), 4);
        screen.press(CTRL_O);
        until("the whole outline", async || screen.text().matches("✓ read note").count() == 18).await;
    }
}

#[tokio::test]
async fn run_and_show_list_a_few_of_a_thousand_calls_below_their_script() {
    let world = busy().await;
    let mut command = world.command(&["run", "go", "-c", "a"]);
    command.env("NO_COLOR", "1");
    let run = Process::on_terminal(command);
    let live = run.says("    │ live-42").await;
    assert!(live.contains("  4 return 'read ' + 'them';") && live.contains("\n  ● bash echo"), "{live}");
    world.write("work/go", "");
    let said = run.end().await.with(0, &["  ● read absent (failed)", "  … 1002 calls in all", "│ read them"]).err;
    assert!(said.lines().count() < 30 && said.matches("● bash").count() == 1, "{said}");

    let shown = world.run(&["show", "a"]).await.ok();
    for line in ["  ● run_code\n    1 await tools.read(", "\n    ● read absent (failed)\n", "… 1002 calls in all"]
    {
        assert!(shown.contains(line), "{shown}");
    }
    assert_eq!(shown.matches("● read note").count(), 18);
}

#[tokio::test]
async fn a_script_is_approved_as_highlighted_lines_that_hide_nothing_and_its_calls_name_it() {
    const FIRST: &str = r#"1 const \u3164 = `a${/"/.source}\u202eb`; // c\u2028await tools.bash("#;
    let world = scripted(format!("{SLY}{}", "\n// filler".repeat(25))).await;
    world.configure("", "[approval]\ntools = [\"run_code\", \"bash\"]");
    let mut run = Process::on_terminal(world.command(&["run", "go"]));
    run.says("Approve it?").await;
    let painted = String::from_utf8(run.terminal_output()).unwrap();
    let plain = anstream::adapter::strip_str(&painted).to_string();
    let question = plain.split("run_code needs approval").nth(1).unwrap();
    assert!(question.contains(FIRST) && question.contains("28 // filler"), "{question}");
    assert!(painted.contains("\u{1b}[35mawait") && painted.contains("\u{1b}[32m'touch ran'"), "{painted:?}");
    run.type_in("n\n");
    run.end().await.ok();

    let mut screen = Screen::chat(world.command(&["chat"])).await;
    screen.enlarge(60, 120).await;
    let shown = screen.after("go", "run_code waits for you").await;
    assert!(shown.contains(&format!("┃  {FIRST}")) && shown.contains("┃ 28 // filler"), "{shown}");
    screen.after("/approve", "bash, called by run_code, needs approval").await;
    screen.after("/approve", "All done.").await;
    assert!(world.path("work/ran").exists());
}

#[tokio::test]
async fn what_was_typed_for_a_call_does_not_answer_the_question_about_its_new_place() {
    let world =
        World::new(|it| if it.ordinal == 1 { bash("touch ran") } else { Script::new().text("All done.") }).await;
    world.configure("", "[approval]\ntools = [\"bash\"]");
    std::fs::create_dir(world.path("other")).unwrap();
    let server = Listening::start(&world, &["serve"]).await;
    let mut screen = Screen::chat(world.command(&["chat", "a", "--server", &server.url()])).await;
    screen.after("go", "bash waits for you").await;
    screen.press("/appro");
    screen.shows("│ › /appro").await;

    let first = server.get("approvals").await["items"][0]["id"].as_str().unwrap().to_owned();
    server.request(Method::PATCH, "conversations/a/settings", Some(json!({ "cwd": world.path("other") }))).await;
    world.run(&["approve", &first]).await.ok();
    screen.shows("/other").await;
    screen.after("ve", "came up while you were typing").await;
    world.run(&["approve", &first]).await.with(2, &["no pending approval"]);
    assert!(world.run(&["approve"]).await.out.contains("/other"));
    screen.after("/approve", "All done.").await;
    assert!(world.path("other/ran").exists() && !world.path("work/ran").exists());
}

#[tokio::test]
async fn a_nested_call_that_a_kill_cuts_short_is_reported_with_its_caller() {
    let world = scripted(format!("await tools.bash({})", json!({ "command": SLOW }))).await;
    let run = Process::on_terminal(world.command(&["run", "go"]));
    run.says("│ live-42").await;
    run.kill().await;
    let said = world.run(&["run", "go"]).await.with(0, &["A call of bash by run_code was interrupted"]).err;
    let task = said.split("abide dismiss ").nth(1).unwrap().split_whitespace().next().unwrap();
    world.run(&["dismiss", task]).await.ok();
}
