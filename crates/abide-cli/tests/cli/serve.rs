//! `abide serve` and `abide token`.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use abide::models::testing::{Gate, Script};
use reqwest::{Method, RequestBuilder};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world::{BINARY, Process, World, until};

const SERVE: &[&str] = &["serve", "--listen", "127.0.0.1:0"];
const SUBMISSIONS: &str = "/v1/conversations/a/submissions";

struct Served {
    process: Process,
    port: String,
    token: String,
    http: reqwest::Client,
}

impl Served {
    async fn start(world: &World) -> Self {
        Self::of(world, &mut world.command(SERVE)).await
    }

    async fn of(world: &World, command: &mut Command) -> Self {
        let process = Process::start(command);
        let said = process.says("Listening on ").await;
        let address = said.split("Listening on ").nth(1).unwrap().split(". ").next().unwrap();
        #[expect(deprecated, reason = "reqwest needs a provider, though nothing here uses TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self {
            port: address.rsplit(':').next().unwrap().into(),
            token: world.read("home/token").trim().into(),
            process,
            http,
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://127.0.0.1:{}{path}", self.port)).bearer_auth(&self.token)
    }

    async fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path).send().await.unwrap().json().await.unwrap()
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        self.request(Method::POST, path).json(&body).send().await.unwrap().json().await.unwrap()
    }

    /// Submits to the conversation `a`, and gives the path that waits for the answer.
    async fn say(&self, words: &str) -> String {
        self.post("/v1/conversations", json!({ "name": "a" })).await;
        format!(
            "{SUBMISSIONS}/{}?wait=60",
            self.post(SUBMISSIONS, json!({ "text": words })).await["id"].as_str().unwrap()
        )
    }
}

#[tokio::test]
async fn a_run_survives_both_a_kill_and_a_clean_stop_and_so_does_the_token() {
    for signal in [Signal::KILL, Signal::TERM] {
        let gate = Gate::new();
        let held = gate.clone();
        let world = World::new(move |_| Script::new().text("one").pause(&held).text(" two")).await;
        let first = Served::start(&world).await;
        let receipt = first.say("a private matter").await;
        gate.reached().await;
        let watch = first.request(Method::GET, "/v1/conversations/a/watch").send().await.unwrap();

        first.process.signal(signal);
        assert_eq!(watch.text().await.is_ok(), signal == Signal::TERM, "only a clean stop ends the stream properly");
        let ended = first.process.end().await;
        assert_eq!(ended.code, (signal == Signal::TERM).then_some(0));
        assert_eq!(ended.out, format!("http://127.0.0.1:{}/#token={}", first.port, first.token));
        assert!(!ended.err.contains(&first.token) && !ended.err.contains("private"), "{ended:?}");
        assert_eq!(fs::metadata(world.path("home/token")).unwrap().permissions().mode() & 0o777, 0o600);

        gate.release();
        let second = Served::start(&world).await;
        world.until_stored(|view| view.status.run.is_none()).await;
        assert_eq!((&second.token, &second.get(&receipt).await["answer"]["text"]), (&first.token, &json!("one two")));
    }
}

#[tokio::test]
async fn a_token_from_the_environment_is_never_printed_stored_or_inherited() {
    let world = World::running("echo \"[$ABIDE_TOKEN]\"").await;
    let mut served =
        Served::of(&world, world.command(SERVE).env("ABIDE_TOKEN", "sesame").env("ABIDE_LOG", "debug")).await;
    served.token = "sesame".into();
    assert_eq!(served.get(&served.say("go").await).await["answer"]["text"].as_str().unwrap().trim(), "re: []");
    served.process.signal(Signal::TERM);
    let ended = served.process.end().await.with(0, &["/v1/conversations/{conversation}/submissions"]);
    assert!(!format!("{ended:?}").contains("sesame") && !world.path("home/token").exists(), "{ended:?}");
}

#[tokio::test]
async fn new_conversations_get_the_configured_defaults_and_guards() {
    let world = World::running("echo ran").await;
    world.configure("thinking = \"low\"", "[budget]\ntokens = 90000\n[approval]\ntools = [\"bash\"]");
    let served = Served::start(&world).await;
    let receipt = served.say("go").await;
    let cwd = world.path("work").canonicalize().unwrap();
    assert_eq!(
        served.get("/v1/conversations/a/settings").await,
        json!({ "model": "local/small", "thinking": "low", "needs_approval": ["bash"], "cwd": cwd, "budget": { "tokens": 90000 } })
    );
    world.until_stored(|view| !view.status.approvals.is_empty()).await;
    let id = served.get("/v1/approvals").await["items"][0]["id"].clone();
    served.post(&format!("/v1/approvals/{}", id.as_str().unwrap()), json!({ "allow": true })).await;
    assert_eq!(served.get(&receipt).await["answer"]["text"].as_str().unwrap().trim(), "re: ran");
}

#[tokio::test]
async fn a_members_agent_cannot_read_the_operators_token() {
    let world = World::new(|request| match request.last_role() {
        "tool" => crate::world::echo(request),
        _ => Script::new().call("read", json!({ "path": request.last_text() })),
    })
    .await;
    let mut served = Served::start(&world).await;
    let operators = std::mem::replace(&mut served.token, world.run(&["token", "add", "mel"]).await.ok());
    let answer = served.get(&served.say(world.path("home/token").to_str().unwrap()).await).await.to_string();
    assert!(answer.contains("only its own files") && !answer.contains(&operators), "{answer}");
}

#[tokio::test]
async fn tokens_are_added_listed_and_revoked_under_a_running_server() {
    let world = World::echo().await;
    assert_eq!(world.run(&["token", "ls"]).await.ok(), "");
    let mut served = Served::start(&world).await;
    let id = served.post("/v1/conversations", json!({ "name": "a" })).await["id"].clone();
    world.run(&["token", "add", "ann", "-c", "b"]).await.with(2, &["no conversation \"b\""]);
    served.token = world.run(&["token", "add", "ann", "--role", "viewer", "-c", "a"]).await.ok();
    let session = served.get("/v1/session").await;
    assert_eq!(
        (&session["name"], &session["role"], &session["conversations"]),
        (&json!("ann"), &json!("viewer"), &json!([id]))
    );
    assert_eq!(world.run(&["token", "ls", "--json"]).await.lines()[0]["name"], "ann");
    assert!(world.run(&["token", "ls"]).await.ok().contains("ann   viewer"));

    let watch = served.request(Method::GET, "/v1/conversations/a/watch").send().await.unwrap();
    let watching = tokio::spawn(watch.text());
    world.run(&["token", "revoke", "ann"]).await.ok();
    until("the watch to end", async || watching.is_finished()).await;
    assert_eq!(served.get("/v1/session").await["error"]["code"], "unauthorized");
    world.run(&["token", "revoke", "ann"]).await.with(2, &["no token named"]);
}

#[tokio::test]
async fn without_a_model_it_starts_and_says_how_to_get_one() {
    let world = World::echo().await;
    world.write("home/config.toml", "");
    let served = Served::start(&world).await;
    served.process.says("ANTHROPIC_API_KEY").await;
    assert_eq!(served.get("/v1/session").await["default_model"], Value::Null);
    assert_eq!(served.get(&served.say("hello").await).await["reason"], "no_model");
}

#[tokio::test]
async fn its_section_sets_host_names_and_limits_and_few_open_files_lower_those() {
    let world = World::echo().await;
    world.configure("", "[server]\nhosts = [\"abide.test\"]\nmax_watchers = 0");
    let served = Served::start(&world).await;
    served.post("/v1/conversations", json!({ "name": "a" })).await;
    assert_eq!(served.get("/v1/conversations/a/watch").await["error"]["code"], "too_many_watchers");
    for (host, status) in [("abide.test", 200), ("other.test", 403)] {
        assert_eq!(served.request(Method::GET, "/healthz").header("host", host).send().await.unwrap().status(), status);
    }

    world.configure("", "");
    let cramped =
        Served::of(&world, world.program("sh").args(["-c", "ulimit -n 200; exec \"$@\"", "sh", BINARY]).args(SERVE))
            .await;
    cramped.process.says("room for 75 watchers").await;
}

#[tokio::test]
async fn what_keeps_it_from_starting_is_named_with_the_remedy() {
    let world = World::echo().await;
    let served = Served::start(&world).await;
    world.run(&["serve", "--listen", &format!("127.0.0.1:{}", served.port)]).await.with(1, &["in use", "--listen"]);
    world.run(&["serve", "--listen", "7750"]).await.with(2, &["127.0.0.1:7750"]);
    fs::set_permissions(world.path("home/token"), fs::Permissions::from_mode(0o644)).unwrap();
    world.run(SERVE).await.with(2, &["open to other users"]);
    world.configure("", "[server]\nhosts = [\"https://abide.test/\"]");
    world.run(SERVE).await.with(2, &["config.toml:7", "abide.example.com"]);
}
