//! Approval by command.

use std::{fs, process::Command};

use abide::{HarnessBuilder, policy::CommandPattern};

use super::office::{Fate::*, *};

fn allowing(builder: HarnessBuilder) -> HarnessBuilder {
    builder.allow_commands(["git status", "cargo test *"].map(|pattern| pattern.parse().unwrap()))
}

#[tokio::test(start_paused = true)]
async fn only_a_plain_command_passes_for_an_allowed_one() {
    let office = Office::new();
    let (_process, chat) = office.start_with(|builder| allowing(builder).require_approval(["shell"])).await;
    for command in ["git status", " git\t\"status\"\n", "cargo test", "cargo test -p abide -- 'a; b' \"c > d\""] {
        assert_eq!(office.fate(&chat, &format!("run {command}")).await, Ran, "{command}");
    }
    let tails = [
        "; rm x",
        " && rm x",
        " || rm x",
        " | sh",
        " & rm x",
        "\nrm x",
        "\rrm x",
        " $(rm x)",
        " `rm x`",
        " \"$(rm x)\"",
        " ${x:=y}",
        " $X",
        " > x",
        " >> x",
        " 2>x",
        " < x",
        " <(rm x)",
        " <<x",
        " *",
        " ~",
        " {a,b}",
        " \\\nx",
        " 'open",
        " # x",
        " $'\\n'",
        "\u{a0}x",
    ];
    let others = ["git status -s", "git", "cargo testify", "X=y git status", "(git status)", "./git status", ""];
    let extended = ["git status", "cargo test"].iter().flat_map(|command| tails.map(|tail| format!("{command}{tail}")));
    for command in extended.chain(others.map(Into::into)) {
        assert_eq!(office.fate(&chat, &format!("run {command}")).await, Waited, "{command}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_allowed_command_runs_in_a_shared_conversation_but_not_against_its_own_settings() {
    let office = Office::new();
    let (_process, chat) = office.start_with(allowing).await;
    chat.share().await.unwrap();
    assert_eq!(office.fate(&chat, "run git status").await, Ran);
    assert_eq!(office.fate(&chat, "run git push").await, Waited);
    chat.configure(|settings| settings.needs_approval = names(&["shell"])).await.unwrap();
    assert_eq!(office.fate(&chat, "run git status").await, Waited);
    chat.configure(|settings| settings.tools = names(&["look"])).await.unwrap();
    assert_eq!(office.fate(&chat, "run git status").await, Refused);
}

#[test]
fn a_pattern_that_could_match_nothing_or_everything_is_refused() {
    for pattern in ["", "*", " * ", "git * status", "git status*", "ls | wc", "ls $HOME", "A=b ls"] {
        let error = pattern.parse::<CommandPattern>().unwrap_err().to_string();
        assert!(error.contains("not one plain command"), "{pattern}: {error}");
    }
}

/// Whatever the pattern accepts, a real shell must run as one call of that program, with nothing expanded or written.
#[test]
fn bash_does_nothing_else_with_an_accepted_command() {
    let pieces = [
        " ", " ", " ", "'", "'", "\"", "\"", "a", "x", "=", ":", "~", ",", "^", "%", "-", ";", "&", "|", "$", "(", ")",
        "`", ">", "<", "*", "?", "[", "]", "{", "}", "\\", "\n", "#", "!", "é", "HOME", "\t",
    ];
    let (pattern, mut random) = ("probe *".parse::<CommandPattern>().unwrap(), fastrand::Rng::with_seed(15));
    let mut tail = || String::from_iter((0..random.usize(1..9)).map(|_| random.choice(pieces).unwrap()));
    let commands = (0..30_000).map(|_| format!("probe {}", tail()));
    let accepted = Vec::from_iter(commands.filter(|command| pattern.matches(command)));
    assert!(accepted.len() > 2000, "{}", accepted.len());

    let directory = tempfile::tempdir().unwrap();
    let (script, work) = (directory.path().join("script"), directory.path().join("work"));
    fs::create_dir(&work).unwrap();
    fs::write(work.join("WILD"), "").unwrap();
    fs::write(&script, format!("probe() {{ printf '%s\\0' \"$*\"; }}\n{}\n", accepted.join("\n"))).unwrap();
    let output = Command::new("bash").arg(script).current_dir(&work).env("HOME", "/EXPANDED").output().unwrap();
    assert_eq!((String::from_utf8_lossy(&output.stderr), fs::read_dir(work).unwrap().count()), ("".into(), 1));

    let without_quoting = |text: &str| text.replace([' ', '\t', '\n', '\'', '"'], "");
    let calls = Vec::from_iter(str::from_utf8(&output.stdout).unwrap().split_terminator('\0'));
    assert_eq!(calls.len(), accepted.len());
    for (command, arguments) in accepted.iter().zip(calls) {
        assert_eq!(without_quoting(arguments), without_quoting(&command["probe".len()..]), "{command:?}");
    }
}
