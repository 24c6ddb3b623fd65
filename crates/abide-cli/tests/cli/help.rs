//! What the command says to someone who does not know it yet: help, tips and completions.

use std::fs;

use crate::world::{BINARY, Process, World};

#[tokio::test]
async fn the_help_leads_with_the_main_job_and_every_command_in_it_has_its_own() {
    let world = World::echo().await;
    let page = world.run(&["--help"]).await.ok();
    assert_eq!(world.run(&[]).await.with(2, &["Use the agent:\n  run ", "Examples:", "abide demo"]).out, "");
    assert!(page.lines().all(|line| line.len() <= 100), "{page}");
    let listed = page.split("Options:").next().unwrap().lines().filter(|line| line.starts_with("  "));
    let commands: Vec<_> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.starts_with(&["run", "chat", "serve"]) && commands.contains(&"prune"), "{page}");
    for command in commands {
        let own = world.run(&["help", command]).await.ok();
        assert!(own.contains(&format!("Usage: abide {command}")) && !own.contains("Use the agent"), "{own}");
    }
}

#[tokio::test]
async fn a_slip_gets_a_tip() {
    let world = World::echo().await;
    for (args, tip) in [
        (&["fix the bug"][..], "put 'run' before it"),
        (&["run", "fix", "the", "bug"], "put the prompt in quotes"),
        (&["resume", "trip"], "abide continue NAME"),
        (&["run", "go", "--model", "antropic/any"], "the nearest is `anthropic`"),
        (&["run", "go", "--budget-tokens", "1k"], "a whole number"),
    ] {
        assert_eq!(world.run(args).await.with(2, &[tip]).out, "");
    }
}

#[tokio::test]
async fn input_that_is_not_sent_is_pointed_out() {
    let world = World::echo().await;
    world.write("notes", "some notes");
    let run = Process::start(world.command(&["run", "go"]).stdin(fs::File::open(world.path("notes")).unwrap()));
    assert_eq!(run.end().await.with(0, &["Standard input is not sent"]).out, "re: go");
}

#[tokio::test]
async fn completions_need_no_home_and_no_reader() {
    let world = World::echo().await;
    world.write("home/config.toml", "broken");
    for (shell, directories) in [("zsh", "DIR:_files -/"), ("fish", "__fish_complete_directories")] {
        assert!(world.run(&["completions", shell]).await.ok().contains(directories));
        let (_, pipe) = std::io::pipe().unwrap();
        let mut command = world.command(&["completions", shell]);
        command.env("HOME", "relative").env_remove("ABIDE_HOME").stdout(pipe);
        assert_eq!(Process::start(&mut command).end().await.with(0, &[]).err, "");
    }
}

#[tokio::test]
async fn bash_completes_commands_flags_values_and_paths() {
    // It calls the function that the script registers, as Tab would.
    const TAB: &str = r#"
        eval "$("$0" completions bash)"
        function=$(complete -p abide | sed 's/.*-F \([^ ]*\).*/\1/')
        COMP_WORDS=(abide "$@") COMP_CWORD=$#
        $function abide "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
        printf '%s\n' "${COMPREPLY[@]}""#;
    let world = World::echo().await;
    world.write("work/my 配置.toml", "");
    for (words, completed) in [
        (&["resu"][..], "resume"),
        (&["token", "rev"], "revoke"),
        (&["run", "--requ"], "--request-id"),
        (&["run", "--thinking", "m"], "minimal\nmedium\nmax"),
        (&["ls", "--config", "my"], "my 配置.toml"),
    ] {
        let bash = Process::start(world.program("bash").args(["-c", TAB, BINARY]).args(words));
        assert_eq!(bash.end().await.ok(), completed);
    }
}
