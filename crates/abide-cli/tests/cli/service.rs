//! `abide service`, with stand-ins for `launchctl` and `systemctl`, so that nothing is really installed.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use crate::world::{BINARY, Ended, Process, World};

const AGENT: &str = "Library/LaunchAgents/dev.abide.serve.plist";
const UNIT: &str = ".config/systemd/user/abide.service";
const AWKWARD: &str = "a b&<c> 100%h $HOME \"q\" 'r' \\ 家";

/// Like the real one, it still lists a service for a moment after `bootout`, and refuses to load it twice.
const LAUNCHCTL: &str = r#"#!/bin/sh
[ "$1" = print ] || echo "$*$OPENAI_API_KEY" >> "$HOME/calls"
read -r state < "$HOME/state"
case "$1 $state" in
  "print leaving") echo gone > "$HOME/state" ;;
  "print gone") exit 113 ;;
  "bootout loaded") echo leaving > "$HOME/state" ;;
  "bootstrap gone") echo loaded > "$HOME/state" ;;
  bootstrap*) echo "Bootstrap failed: 5: Input/output error" >&2; exit 5 ;;
esac
"#;

async fn world() -> World {
    let world = World::echo().await;
    fs::create_dir(world.path("bin")).unwrap();
    world.write("state", "gone\n");
    stand_in(&world, "launchctl", LAUNCHCTL);
    stand_in(&world, "systemctl", "#!/bin/sh\necho \"$*$OPENAI_API_KEY\" >> \"$HOME/calls\"\n");
    world
}

fn stand_in(world: &World, name: &str, script: &str) {
    world.write(&format!("bin/{name}"), script);
    fs::set_permissions(world.path("bin").join(name), Permissions::from_mode(0o755)).unwrap();
}

/// The stand-ins are all that it can find.
fn service(world: &World, program: &str, manager: &str, args: &[&str]) -> Command {
    let mut command = world.program(program);
    command.env("PATH", world.path("bin")).arg("service").args(args).args(["--manager", manager]);
    command
}

async fn run(command: &mut Command) -> Ended {
    Process::start(command).end().await
}

#[tokio::test]
async fn a_launchd_agent_names_everything_in_full_and_is_replaced_and_removed() {
    let world = world().await;
    let store = format!("{AWKWARD}.db");
    let install = ["install", "--store", &store, "--config", "../home/config.toml", "--listen", "127.0.0.1:7999"];
    let binary = fs::canonicalize(BINARY).unwrap();
    for _ in 0..2 {
        let ended = run(&mut service(&world, BINARY, "launchd", &install)).await;
        assert_eq!(Path::new(&ended.with(0, &["Full Disk Access", binary.to_str().unwrap()]).out), world.path(AGENT));
    }

    let agent = plist::Value::from_file(world.path(AGENT)).unwrap().into_dictionary().unwrap();
    let words = agent["ProgramArguments"].as_array().unwrap().iter().map(|word| word.as_string().unwrap());
    let work = fs::canonicalize(world.path("work")).unwrap();
    let [config, store] = ["../home/config.toml", &store].map(|path| work.join(path).display().to_string());
    assert_eq!(
        words.collect::<Vec<_>>(),
        [binary.to_str().unwrap(), "serve", "--config", &config, "--store", &store, "--listen", "127.0.0.1:7999"]
    );
    let variables = agent["EnvironmentVariables"].as_dictionary().unwrap();
    assert_eq!(variables["ABIDE_HOME"].as_string(), world.path("home").to_str());
    assert_eq!(variables["PATH"].as_string(), world.path("bin").to_str());
    assert_eq!(agent["StandardErrorPath"].as_string(), world.path("home/serve.log").to_str());
    assert_eq!(agent["ProcessType"].as_string(), Some("Interactive"));
    assert!(!agent.contains_key("StandardOutPath"), "the link that signs the operator in would be logged");
    assert_eq!([&agent["RunAtLoad"], &agent["KeepAlive"]].map(plist::Value::as_boolean), [Some(true); 2]);

    run(&mut service(&world, BINARY, "launchd", &["uninstall"])).await.with(0, &["removed"]);
    run(&mut service(&world, BINARY, "launchd", &["uninstall"])).await.with(0, &["No service"]);
    let calls = world.read("calls");
    let verbs: Vec<_> = calls.lines().filter_map(|call| call.split(' ').next()).collect();
    assert_eq!(verbs, ["enable", "bootstrap", "bootout", "enable", "bootstrap", "bootout"]);
    assert!(!world.path(AGENT).exists());
}

#[tokio::test]
async fn a_systemd_unit_escapes_any_path() {
    let world = world().await;
    // A link, unlike a copy, costs nothing, but it must be on the binary's file system.
    let beside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (folder, root) = (fs::canonicalize(beside.path()).unwrap(), world.path("").display().to_string());
    let program = folder.join(AWKWARD);
    fs::hard_link(BINARY, &program).unwrap();
    let mut command = service(&world, program.to_str().unwrap(), "systemd", &["install"]);
    command.env("ABIDE_HOME", world.path(AWKWARD)).env("ABIDE_CONFIG", world.path("home/config.toml"));
    run(command.env("ABIDE_STORE", format!("jsonl:{root}two\nlines"))).await.with(0, &["enable-linger"]);

    let (unit, folder) = (world.read(UNIT), folder.display());
    let start = [
        r#"ExecStart="/bin/sh" "-c" "exec \"$$0\" \"$$@\"""#,
        &format!(r#""{folder}/a b&<c> 100%%h $$HOME \"q\" 'r' \\ 家" "serve""#),
        &format!(r#""--config" "{root}home/config.toml" "--store" "jsonl:{root}two\x0alines""#),
    ];
    let start = start.join(" ");
    let home = format!(r#"Environment="ABIDE_HOME={root}a b&<c> 100%%h $HOME \"q\" 'r' \\ 家""#);
    assert!(
        [&start, &home, "StandardOutput=null"].iter().all(|wanted| unit.lines().any(|line| line == *wanted)),
        "{unit}"
    );

    run(&mut service(&world, BINARY, "systemd", &["uninstall"])).await.ok();
    let calls = ["daemon-reload", "enable abide.service", "restart abide.service", "disable --now abide.service"];
    assert_eq!(world.read("calls"), calls.map(|call| format!("--user {call}\n")).concat());
    assert!(!world.path(UNIT).exists());
}

#[tokio::test]
async fn keys_are_saved_only_with_consent_and_only_to_a_private_file() {
    const KEY: &str = "sk-a$b'c\"d\\e#f";
    let world = world().await;
    world.configure("", "api_key_env = \"LOCAL_KEY\"");
    let before = "\u{feff}# mine\r\nOTHER='kept'\r\nexport LOCAL_KEY=stale";
    world.write("home/secrets.env", before);
    fs::set_permissions(world.path("home/secrets.env"), Permissions::from_mode(0o600)).unwrap();
    let install = |args: &[&str]| {
        let mut command = service(&world, BINARY, "systemd", args);
        command.env("LOCAL_KEY", KEY).env("OPENAI_API_KEY", "sk-other").env("OPENAI_BASE_URL", world.server.base_url());
        command.env("UNRELATED", "value");
        command
    };

    run(&mut install(&["install"])).await.with(0, &["LOCAL_KEY, OPENAI_API_KEY, OPENAI_BASE_URL", "--save-keys"]);
    for (answer, is_saved) in [("n\n", false), ("y\n", true)] {
        assert_eq!(world.read("home/secrets.env"), before);
        let mut asking = Process::on_terminal(install(&["install"]));
        asking.says("[y/n]").await;
        asking.type_in(answer);
        let said = asking.end().await.with(0, &[]).err;
        assert!(said.contains("Saved") == is_saved && !said.contains("sk-"), "{said}");
    }

    let saved = world.read("home/secrets.env");
    assert!(saved.starts_with("# mine\nOTHER='kept'\n") && !saved.contains("stale") && !saved.contains("UNRELATED"));
    assert_eq!(fs::metadata(world.path("home/secrets.env")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!world.read(UNIT).contains("sk-") && !world.read("calls").contains("sk-"));
    assert!(!run(&mut install(&["install"])).await.with(0, &[]).err.contains("cannot see"));
    // Like the service, this has only the file to go by.
    world.run(&["run", "go"]).await.ok();
    assert_eq!(world.server.requests()[0].authorization, Some(format!("Bearer {KEY}")));
}

#[tokio::test]
async fn the_url_of_a_store_goes_only_into_the_secrets() {
    const URL: &str = "postgres://abide:hunter2@127.0.0.1:1/abide";
    let world = world().await;
    let install = |flag| service(&world, BINARY, "systemd", &["install", "--store", URL, flag]);
    run(&mut install("--no-save-keys")).await.with(2, &["another store", "--save-keys"]);
    assert!(!run(&mut install("--save-keys")).await.with(0, &["ABIDE_STORE"]).err.contains("hunter2"));
    assert!(world.read("home/secrets.env").contains(URL) && !world.read(UNIT).contains("postgres"));
}

#[tokio::test]
async fn a_service_that_could_not_work_is_not_installed() {
    let world = world().await;
    let install = |args: &[&str]| service(&world, BINARY, "launchd", &[&["install"], args].concat());
    run(&mut install(&["--store", "memory:"])).await.with(2, &["memory:"]);
    run(&mut install(&["--store", "bell\u{7}"])).await.with(2, &["control character"]);
    world.configure("", "[slack]");
    run(&mut install(&[])).await.with(2, &["SLACK_APP_TOKEN"]);
    world.write("home/config.toml", "");
    run(&mut install(&[])).await.with(2, &["no model"]);
    assert!(!world.path(AGENT).exists() && !world.path("calls").exists());
}

#[tokio::test]
async fn a_manager_that_refuses_is_quoted_and_the_file_stays() {
    let world = world().await;
    stand_in(&world, "systemctl", "#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1\n");
    let ended = run(&mut service(&world, BINARY, "systemd", &["install"])).await;
    ended.with(1, &["did not start", "Failed to connect to bus", "login session"]);
    assert!(world.read(UNIT).contains("\"serve\""));
    run(&mut service(&world, BINARY, "systemd", &["install", "--no-start"])).await.with(0, &["not started"]);
}

#[tokio::test]
async fn a_service_gets_the_shells_proxy_and_certificates_and_keeps_a_password_to_its_owner() {
    let world = world().await;
    for (manager, file) in [("systemd", UNIT), ("launchd", AGENT)] {
        for (proxy, is_private) in [("socks5://localhost:1080", false), ("http://me:hunter2@localhost:3128", true)] {
            let mut install = service(&world, BINARY, manager, &["install", "--no-start"]);
            install.envs([("HTTPS_PROXY", proxy), ("no_proxy", ".corp.test"), ("SSL_CERT_FILE", "ca.pem")]);
            run(&mut install).await.ok();
            let (written, certificates) = (world.read(file), world.path("work/ca.pem").display().to_string());
            assert!([proxy, ".corp.test", &certificates].iter().all(|value| written.contains(value)), "{written}");
            assert!(!is_private || fs::metadata(world.path(file)).unwrap().permissions().mode() & 0o077 == 0);
        }
    }
}
