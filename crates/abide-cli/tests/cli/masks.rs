//! Secrets reach neither the model nor the store.

use std::{fs, os::unix::fs::PermissionsExt};

use abide::models::testing::Script;
use serde_json::json;

use crate::world::{BINARY, Process, World, echo};

/// Every secret here has this in it.
const SECRET: &str = "s3cr3t";

fn assert_nowhere(world: &World) {
    assert!(world.server.requests().iter().all(|request| !format!("{request:?}").contains(SECRET)));
    for name in ["home/store.db", "home/store.db-wal"] {
        assert!(!String::from_utf8_lossy(&fs::read(world.path(name)).unwrap_or_default()).contains(SECRET));
    }
}

fn save(world: &World, name: &str, text: &str) {
    world.write(name, text);
    fs::set_permissions(world.path(name), PermissionsExt::from_mode(0o600)).unwrap();
}

#[tokio::test]
async fn grep_in_the_home_shows_the_names_of_its_secrets() {
    let grep = Script::new().call("grep", json!({ "pattern": "KEY|WORD|MODEL|^tok", "path": "../home" }));
    let world =
        World::new(move |request| if request.last_role() == "tool" { echo(request) } else { grep.clone() }).await;
    save(
        &world,
        "home/secrets.env",
        "OPENAI_API_KEY=sk-s3cr3t-1\nDOOR_WORD='s3cr3t two'\nMY_MODEL=local/small\nLOCAL_KEY=ollama",
    );
    save(&world, "home/token", "tok-s3cr3t-3\n");

    let found = world.run(&["run", "go"]).await.ok();
    for line in
        ["=[secret OPENAI_API_KEY]", "='[secret DOOR_WORD]'", ":[secret ABIDE_TOKEN]", "=local/small", "=ollama"]
    {
        assert!(found.contains(line), "{line} is not in {found}");
    }
    assert_nowhere(&world);
}

#[tokio::test]
async fn commands_can_use_variables_whose_values_are_masked_and_ordinary_ones_stay() {
    let masked = [
        ("GITHUB_TOKEN", "ghp_s3cr3t1"),
        ("AWS_SECRET_ACCESS_KEY", "/Js3cr3t2/K7MDENG+bPxRfiCY"),
        ("DB_PASSWORD", "s3cr3t3"),
        ("SECRET_KEY_BASE", "s3cr3t-4"),
        ("STRIPE_KEY_2", "sk_live_s3cr3t5"),
    ];
    let ordinary = [
        ("POSTGRES_PASSWORD", "postgres"),
        ("USE_TOKEN", "true"),
        ("MAX_TOKEN", "10000000"),
        ("SORT_KEY", "created_at"),
        ("SSH_KEY", "/home/ada/.ssh/id_ed25519"),
        ("TOKEN_FILE", "tokens-2027.txt"),
        ("GIT_CONFIG_KEY_0", "credential.helper"),
        ("TOKENIZERS_CACHE", "cache-2027"),
    ];
    let world = World::running("env; echo length ${#GITHUB_TOKEN}; env | grep --color=always ghp_").await;
    let mut run = world.command(&["run", "go"]);
    run.envs(masked).envs(ordinary).env("DATABASE_URL", "postgres://ada:s3cr3t%406@db/shop");

    let shown = Process::start(&mut run).end().await.ok();
    let expected = masked.map(|(name, _)| format!("{name}=[secret {name}]\n")).into_iter();
    let expected = expected.chain(ordinary.map(|(name, value)| format!("{name}={value}\n")));
    for line in expected.chain(["length 11".into(), "postgres://ada:[secret DATABASE_URL]@db/shop".into()]) {
        assert!(shown.contains(&line), "{line} is not in {shown}");
    }
    assert_nowhere(&world);
}

#[tokio::test]
async fn a_secret_that_is_saved_during_a_run_is_masked_from_then_on() {
    let world =
        World::running("umask 077; echo NEW_WORD=s3c'r3t-new' > ../home/secrets.env; cat ../home/secrets.env").await;
    assert_eq!(world.run(&["run", "go"]).await.ok().trim(), "re: NEW_WORD=[secret NEW_WORD]");
}

#[tokio::test]
async fn a_remote_machine_s_own_variables_are_masked() {
    let world = World::running("echo $FAR_TOKEN").await;
    let command = json!(["env", "FAR_TOKEN=far-s3cr3t", BINARY, "env", "serve"]);
    world.configure("", &format!("[environments.far]\ncommand = {command}"));
    assert_eq!(world.run(&["run", "go", "--env", "far"]).await.ok().trim(), "re: [secret FAR_TOKEN]");
    assert_nowhere(&world);
}
