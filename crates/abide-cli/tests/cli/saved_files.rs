//! Files as people save them, in places that people name.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
};

use crate::world::{Process, World};

fn save(world: &World, name: &str, bytes: impl AsRef<[u8]>) {
    fs::write(world.path(name), bytes).unwrap();
    fs::set_permissions(world.path(name), Permissions::from_mode(0o600)).unwrap();
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn a_home_with_spaces_and_chinese_in_its_path_and_files_from_windows_works() {
    let world = World::running("pwd").await;
    let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    fs::create_dir_all(world.path("我的 家/工作 目录")).unwrap();
    save(
        &world,
        "我的 家/config.toml",
        from_windows(&world.config("instructions = '''One.\nTwo.'''", "api_key_env = \"LOCAL_KEY\"")),
    );
    save(&world, "我的 家/secrets.env", from_windows("# “keys”\nA=\"b\\$c\" # $5\nB=c\t# $5\nLOCAL_KEY = 'ses$ame'"));
    let run =
        async |args: &[&str]| Process::start(world.command(args).env("ABIDE_HOME", world.path("我的 家"))).end().await;

    assert!(run(&["run", "go", "-c", "a", "--cwd", "~/我的 家/工作 目录"]).await.ok().contains("我的 家/工作 目录"));
    assert_eq!(world.server.requests()[0].authorization.as_deref(), Some("Bearer ses$ame"));
    assert!(world.server.requests()[0].texts("system")[0].contains("One.\nTwo."));
    run(&["export", "~/我的 家/导 出.jsonl"]).await.ok();
    run(&["import", "~/我的 家/导 出.jsonl", "--store", "新 库.db"]).await.with(0, &["--store '新 库.db'"]);
    assert_eq!(run(&["show", "a"]).await.ok(), run(&["show", "a", "--store", "新 库.db"]).await.ok());
}

#[tokio::test]
async fn utf16_is_named_wherever_text_is_read() {
    let world = World::echo().await;
    for mark in ["\u{feff}", ""] {
        save(&world, "prompt", utf16(&format!("{mark}go")));
        let run = Process::start(world.command(&["run", "-"]).stdin(File::open(world.path("prompt")).unwrap()));
        run.end().await.with(2, &["standard input", "UTF-16"]);
        for name in ["home/token", "home/config.toml", "home/secrets.env"] {
            save(&world, name, utf16(&format!("{mark}# sesame\n")));
            world.run(&["serve", "--listen", "127.0.0.1:0"]).await.with(2, &[name, "UTF-16"]);
            fs::remove_file(world.path(name)).unwrap();
        }
        world.configure("", "");
    }
}

#[tokio::test]
async fn a_doubtful_line_is_named_with_its_cause_and_without_its_secret() {
    let world = World::echo().await;
    for (name, text, line, cause) in [
        ("secrets.env", "# keys\rKEY='sesame'\r", 1, "carriage return"),
        ("secrets.env", "KEY=“sesame”", 1, "curly quotes"),
        ("secrets.env", "KEY=sesame\n\nexport KEY=sesame2", 3, "line 1 too"),
        ("secrets.env", "KEY=sesame$open", 1, "single quotes"),
        ("secrets.env", "KEY=\"sesame #a$open-1\"", 1, "single quotes"),
        ("secrets.env", "KEY=\"sesame$open-1\"", 1, "single quotes"),
        ("secrets.env", "KEY：sesame", 1, "NAME='value'"),
        ("config.toml", "# mine\rmodel = \"a/b\"\r", 1, "carriage return"),
        ("config.toml", "model = “a/sesame”", 1, "curly quotes"),
        ("config.toml", "instructions = “Be brief, sesame.”", 1, "curly quotes"),
        ("config.toml", "model =\u{a0}\"a/b\"", 1, "U+00A0"),
        ("config.toml", "model = \"a/b\"\nmodel = \"a/sesame\"", 2, "`model` is given twice"),
        ("config.toml", "[providers]\nanthropic = \"sesame\"", 2, "`anthropic`: this is a string"),
        ("config.toml", "[mcp.a]\nenv = \"KEY=sesame\"", 2, "`env`: this is a string"),
        ("config.toml", "OPENAI_API_KEY = \"sesame\"", 1, "secrets.env"),
        ("config.toml", "[budget]\nmodel = \"a/b\"", 2, "above the first section"),
    ] {
        save(&world, &format!("home/{name}"), text);
        let ended = world.run(&["ls"]).await.with(2, &[&format!("{name}:{line}:"), cause]);
        assert!(!ended.err.contains("sesame"), "{ended:?}");
        fs::remove_file(world.path("home").join(name)).unwrap();
    }
}
