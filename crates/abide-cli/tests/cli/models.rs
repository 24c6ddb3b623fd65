//! Wire formats, providers' settings, and `abide models`.

use abide::models::{
    Api,
    testing::{ChatRequest, ChatServer, Script},
};
use serde_json::json;

use crate::world::{Process, World, bash, echo};

/// A model that thinks and signs in this format.
pub(crate) fn model(api: Api) -> String {
    let id = match api {
        Api::Anthropic => "claude-sonnet-5-6",
        Api::OpenAiResponses => "gpt-6.2-sol",
        Api::Gemini => "gemini-3.8-flash",
        _ => "small",
    };
    format!("via-{api}/{id}")
}

fn add_all_formats(world: &World) {
    world.configure("", &Api::ALL.map(|api| world.provider(api)).concat());
}

#[tokio::test]
async fn one_conversation_moves_through_every_format() {
    let world = World::new(|request| match request.last_role() {
        "tool" => Script::new().reasoning("That worked.").text(request.last_text()),
        _ => Script::new().reasoning("Let me see.").call("bash", json!({ "command": request.last_text() })),
    })
    .await;
    add_all_formats(&world);
    for (earlier, api) in Api::ALL.into_iter().chain(Api::ALL).enumerate() {
        let args = ["run", &format!("echo {api}"), "-c", "a", "--model", &model(api), "--thinking", "low"];
        assert_eq!(world.run(&args).await.ok(), api.name());
        let request = world.server.requests().pop().unwrap();
        assert_eq!((request.api, request.tool_results().len()), (api, earlier + 1));
    }
    let transcript = world.run(&["show", "a"]).await.ok();
    assert!(Api::ALL.iter().all(|api| transcript.contains(&model(*api))), "{transcript}");
    assert_eq!(transcript.matches("(thinking)").count(), 16, "{transcript}");
}

#[tokio::test]
async fn a_kill_in_mid_stream_is_resumed_with_the_same_bytes_in_every_format() {
    let resume = async |api| {
        let world = World::new(|request| match request.ordinal {
            1 => bash("echo once | tee -a effects"),
            2 => Script::new().reasoning("Hm.").text("Half an").hang(),
            _ => echo(request),
        })
        .await;
        add_all_formats(&world);
        let args = ["run", "go", "--model", &model(api)];
        let run = world.start(&args);
        world.until_stored(|view| view.answer == "Half an").await;
        run.kill().await;
        assert_eq!(world.run(&args).await.ok(), "re: once");
        let requests = world.server.requests();
        assert_eq!((requests.len(), &requests[1].raw, &*world.read("work/effects")), (3, &requests[2].raw, "once\n"));
    };
    let [a, b, c, d] = Api::ALL.map(resume);
    tokio::join!(a, b, c, d);
}

#[tokio::test]
async fn a_signature_without_reasoning_is_not_shown() {
    let world = World::running("true").await;
    add_all_formats(&world);
    let run = Process::on_terminal(world.command(&["run", "go", "-c", "a", "--model", &model(Api::Gemini)]));
    let screen = run.end().await.with(0, &[]).err + &world.run(&["show", "a"]).await.ok();
    assert!(world.run(&["show", "a", "--json"]).await.ok().contains(r#""thinking":{"text":"""#));
    assert!(!screen.to_lowercase().contains("thinking"), "{screen}");
}

#[tokio::test]
async fn a_large_window_is_used_only_if_it_was_asked_for() {
    for (setting, is_clipped) in
        [("", true), ("context_window = 1000000", false), ("models.claude-sonnet-5-6.context_window = 1000000", false)]
    {
        let world = World::new(|_| Script::new().text("read")).await;
        world.configure("", &(world.provider(Api::Anthropic) + setting));
        world.write("paste", &"word ".repeat(200_000));
        let mut command = world.command(&["run", "-", "--model", &model(Api::Anthropic)]);
        Process::start(command.stdin(std::fs::File::open(world.path("paste")).unwrap())).end().await.ok();
        assert_eq!(world.server.requests()[0].tokens() < 200_000, is_clipped, "{setting}");
    }
}

#[tokio::test]
async fn the_thinking_level_comes_from_the_file_or_a_flag_and_is_sent_in_the_dialect() {
    let world = World::echo().await;
    world.configure("thinking = \"high\"", "dialect = \"openrouter\"\nmax_concurrent_requests = 1");
    for flags in [&[][..], &["--thinking", "low"], &[]] {
        world.run(&[&["run", "go", "-c", "a"], flags].concat()).await.ok();
    }
    let levels = Vec::from_iter(world.server.requests().iter().map(|it| it.json["reasoning"]["effort"].clone()));
    assert_eq!(levels, ["high", "low", "low"]);
}

#[tokio::test]
async fn a_well_known_provider_is_adjusted_without_its_url() {
    let world = World::on(ChatServer::builder().key("work-key").start(echo).await);
    let section = "[providers.anthropic]\napi_key_env = \"WORK_KEY\"\nmodels.mine.max_output = 777";
    world.configure("", section);
    let mut command = world.command(&["run", "go", "--model", "anthropic/mine"]);
    command.env("ANTHROPIC_BASE_URL", world.server.base_url_for(Api::Anthropic));
    Process::start(&mut command).end().await.with(2, &["WORK_KEY"]);
    assert_eq!(Process::start(command.env("WORK_KEY", "work-key")).end().await.ok(), "re: go");
    assert_eq!(world.server.requests()[0].json["max_tokens"], 777);
}

#[tokio::test]
async fn models_lists_what_the_keys_at_hand_can_use() {
    let world = World::echo().await;
    world.configure("fallback_models = [\"gemini/any\", \"local/big\"]", "context_window = 32768");
    let list = async |args: &[&str]| {
        let variables = [("ANTHROPIC_API_KEY", "key"), ("ANTHROPIC_BASE_URL", &world.server.base_url())];
        Process::start(world.command(args).envs(variables)).end().await.with(0, &["GEMINI_API_KEY"])
    };
    let listed = list(&["models", "--json"]).await.lines();
    let of = |name: &str| listed.iter().find(|line| line["model"] == name).cloned().unwrap_or_default();
    let (sonnet, small) = (of("anthropic/claude-sonnet-5-6"), of("local/small"));
    assert_eq!(json!([sonnet["context_window"], sonnet["price"]["input"]]), json!([200_000, 2.0]));
    assert_eq!(json!([small["context_window"], small["price"], small["default"]]), json!([32_768, null, true]));
    assert!(of("local/big")["fallback"] == true && of("gemini/any").is_null() && of("openai/gpt-6.2-sol").is_null());
    assert_eq!(list(&["models"]).await.out.lines().count(), listed.len() + 1);

    world.write("home/config.toml", "");
    assert_eq!(world.run(&["models"]).await.with(0, &["OPENAI_API_KEY"]).out, "");
    assert!(world.server.requests().is_empty() && !world.path("home/store.db").exists());
}

#[tokio::test]
async fn a_key_from_a_command_is_masked_in_what_tools_give() {
    let script = |request: &ChatRequest| if request.last_role() == "tool" { echo(request) } else { bash("cat ../key") };
    let world = World::on(ChatServer::builder().key("minted-0123456789").start(script).await);
    world.write("key", "minted-0123456789\n");
    world.configure("", &format!("api_key_command = [\"cat\", {:?}]", world.path("key")));
    assert_eq!(world.run(&["run", "go"]).await.ok(), "re: [secret API_KEY_COMMAND]");
}
