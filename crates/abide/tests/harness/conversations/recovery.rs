//! Safety stops, unusable replies, refused tools and cut prompts, through the real adapters.

use abide::{
    Conversation, Extension, HarnessBuilder, Input, Limits, Tool, Write,
    message::{Message, ToolSpec},
    models::{
        Api, ModelErrorKind, Models,
        testing::{ChatRequest, ChatServer, Script},
    },
    testing::{self, ScriptedModel},
};
use serde_json::{Value, json};

use super::{strict::*, support::*};
use crate::world::Process;

type Target = (Api, &'static str);

const CHAT: Target = (Api::OpenAiChat, "small");
const GPT: Target = (Api::OpenAiResponses, "gpt-6.2-sol");
const CLAUDE: Target = (Api::Anthropic, "claude-sonnet-5-6");
const GEMINI: Target = (Api::Gemini, "gemini-3.8-flash");

/// A conversation whose model is on the server, and whose fallback is the stage's.
struct Scene {
    server: ChatServer,
    stage: Stage,
    target: Target,
}

impl Scene {
    async fn new(target: Target, script: impl Fn(&ChatRequest) -> Script + Send + Sync + 'static) -> Self {
        Self { server: ChatServer::start(script).await, stage: Stage::replying(["from the fallback"]), target }
    }

    async fn start(&self) -> (Process, Conversation) {
        self.start_with(|builder| builder).await
    }

    async fn start_with(&self, more: impl FnOnce(HarnessBuilder) -> HarnessBuilder) -> (Process, Conversation) {
        let models =
            Models::new().with("real", self.server.provider(self.target.0)).with("spare", self.stage.model.clone());
        let model = format!("real/{}", self.target.1);
        let (process, chat) = self.stage.start_with(|builder| more(builder.models(models).model(model))).await;
        chat.configure(|settings| settings.fallback_models = Some(vec!["spare/model".parse().unwrap()])).await.unwrap();
        (process, chat)
    }

    fn requests(&self) -> usize {
        self.server.requests().len() + self.stage.model.requests().len()
    }

    fn last_body(&self) -> String {
        self.server.requests().pop().unwrap().json.to_string()
    }
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{phrases:?} are not all in {text:?}");
}

fn tool(name: &str, description: &str) -> Tool {
    let spec =
        ToolSpec { name: name.into(), description: description.into(), parameters: json!({ "type": "object" }).into() };
    Tool::from_spec(spec, |_: Value, _| async { Ok("ran") })
}

#[tokio::test]
async fn a_declined_turn_is_set_aside_whole_and_the_next_input_is_answered() {
    // The refusal comes at once, or only after a round; and with or without an earlier exchange.
    for (input, earlier, requests) in [("FORBIDDEN", false, 1), ("FORBIDDEN", true, 2), ("FORBIDDEN work", true, 3)] {
        let scene = Scene::new(CLAUDE, |request| {
            let details = json!({ "category": "cyber", "explanation": "It could do harm." });
            let delta = json!({ "stop_reason": "refusal", "stop_details": details });
            match request.last_text() {
                text if text.ends_with(" work") => Script::new().reasoning("hm").call("work", json!({})),
                _ if request.json.to_string().contains("FORBIDDEN") => {
                    Script::new().text("Well").chunk(json!({ "type": "message_delta", "delta": delta }))
                }
                _ => Script::new().text("ok"),
            }
        })
        .await;
        let (_process, chat) = scene.start().await;
        if earlier {
            ask(&chat, "fact-early").await;
        }
        assert_has(&ask(&chat, input).await, &["safety_stop", "(cyber): It could do harm", "set aside"]);
        assert_eq!(scene.requests(), requests);
        assert_eq!(ask(&chat, "hello").await, "ok");
        assert_eq!((scene.last_body().contains("fact-early"), scene.server.refusals()), (earlier, vec![]));
    }
}

#[tokio::test]
async fn a_safety_stop_is_not_retried_repaired_or_passed_on() {
    for code in ["cyber_policy", "misalignment_policy_violation"] {
        let failed = json!({ "type": "response.failed", "response": { "error": { "code": code, "message": "No" } } });
        for stop in [Script::error(400, code, "No"), Script::error(403, code, "No"), Script::new().chunk(failed)] {
            let scene = Scene::new(GPT, move |request| match request.ordinal {
                2 => stop.clone(),
                _ => Script::new().reasoning("hm").text("ok"),
            })
            .await;
            let (_process, chat) = scene.start().await;
            ask(&chat, "hello").await;
            assert_has(&ask(&chat, "go").await, &["safety_stop", code, "reset"]);
            assert_eq!((scene.requests(), repairs(&chat).await.len()), (2, 0));
            assert_eq!(ask(&chat, "hello").await, "ok");
        }
    }
}

#[tokio::test]
async fn a_fallbacks_safety_stop_does_not_go_back_to_the_first_model() {
    let mut scene = Scene::new(GPT, |_| Script::error(503, "", "Busy").header("retry-after", "600")).await;
    scene.stage = Stage::replying([testing::Script::error(ModelErrorKind::SafetyStop, "no")]);
    let (_process, chat) = scene.start().await;
    assert_has(&ask(&chat, "go").await, &["safety_stop"]);
    assert_eq!(scene.requests(), 2);
}

#[tokio::test(start_paused = true)]
async fn text_whose_summary_is_stopped_is_not_sent_for_one_again() {
    let stage = Stage::with(ScriptedModel::new(|request| match asks_for_summary(request) {
        true if request.last_text().contains("lurid") => testing::Script::error(ModelErrorKind::SafetyStop, "no"),
        _ => "ok".into(),
    }));
    let (_process, chat) = stage.start().await;
    put(&chat, Write::note("lurid")).await;
    fill(&chat, 12).await;
    assert_eq!(ask(&chat, "hello").await, "ok");
    assert_eq!(stage.summary_requests().len(), 1);
}

#[tokio::test]
async fn an_unusable_reply_is_retried_a_few_times_and_booked() {
    let thought = || Script::new().reasoning("hm");
    let written = r#"Sure. <tool_call>{"name": "work", "arguments": {}}</tool_call>"#;
    let mut cases = vec![
        (GEMINI, Script::new().finish("MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        (CHAT, Script::new().text("<think>hm</think>"), "empty reply"),
        (CHAT, Script::new().text(written), "nothing ran"),
        (CHAT, Script::new().text("<function=work>\n</function>"), "nothing ran"),
    ];
    for target in [CHAT, GPT, CLAUDE, GEMINI] {
        cases.extend([Script::new(), thought(), thought().text(" \n")].map(|script| (target, script, "empty reply")));
    }
    for (target, script, phrase) in cases {
        let scene = Scene::new(target, move |request| {
            if request.ordinal == 7 { Script::new().text("ok") } else { script.clone() }.usage(10, 1)
        })
        .await;
        let (_process, chat) = scene.start().await;
        assert_has(&ask(&chat, "go").await, &["model_error", phrase]);
        assert_eq!(scene.requests(), 4);
        assert_eq!(ask(&chat, "again").await, "ok");
        assert_eq!((chat.usage().await.unwrap().total().tokens(), scene.server.refusals()), (77, vec![]));
    }
}

#[tokio::test]
async fn the_model_is_told_of_a_written_call_and_of_silence_after_results() {
    let scene = Scene::new(CHAT, |request| match request.last_text() {
        text if text == "go" => Script::new().text("<tool_call>\n{\"name\": \"work\"}\n</tool_call>"),
        text if text.contains("Nothing ran") => Script::new().call("work", json!({})),
        text if text.contains("was empty") => Script::new().text("Write `<tool_call>{}`, a <tool_call> tag."),
        _ => Script::new(),
    })
    .await;
    let (_process, chat) = scene.start().await;
    assert_eq!(ask(&chat, "go").await, "Write `<tool_call>{}`, a <tool_call> tag.");
    assert_eq!(scene.requests(), 5);
}

#[tokio::test]
async fn retries_of_an_empty_reply_count_against_the_allowance() {
    let scene = Scene::new(CHAT, |_| Script::new()).await;
    let mut limits = Limits::default();
    limits.allowance.requests = 2;
    let (_process, chat) = scene.start_with(|builder| builder.limits(limits)).await;
    assert_has(&ask(&chat, "go").await, &["allowance"]);
    assert_eq!(scene.requests(), 2);
}

#[tokio::test]
async fn reasoning_that_takes_the_whole_output_fails_at_once_and_names_the_settings() {
    let scene = Scene::new(GPT, |_| Script::new().reasoning("hm").finish("length")).await;
    let (_process, chat) = scene.start().await;
    assert_has(&ask(&chat, "go").await, &["output_limit", "`max_output`", "`thinking`"]);
    assert_eq!(scene.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_check_may_say_nothing_unless_a_person_has_joined_its_run() {
    let mut stage = Stage::new();
    stage.model = ScriptedModel::new(|request| if request.last_text() == "call" { call() } else { "".into() });
    let (_process, chat) = stage.start().await;
    for input in [Input::text("check").allow_silence(), Input::text("done").report()] {
        assert_eq!(end(&chat.submit(input).await.unwrap()).await, "");
    }
    assert_eq!(stage.model.requests().len(), 2);

    chat.submit(Input::text("call").allow_silence()).await.unwrap();
    stage.tools.reached(1).await;
    let question = chat.submit(Input::text("and?").steer()).await.unwrap();
    stage.tools.open();
    assert_has(&end(&question).await, &["empty reply"]);
}

#[tokio::test]
async fn a_tool_that_is_refused_is_left_out_and_reported_until_it_is_mended() {
    for target in [CHAT, GPT, CLAUDE, GEMINI] {
        let scene = Scene::new(target, |request| Script::new().text(request.tools().join(" "))).await;
        scene.server.refuse(|request| {
            request.json.to_string().contains("BROKEN").then(|| "Invalid schema for function 'odd': no".into())
        });
        let offering = |description| {
            move |builder: HarnessBuilder| builder.install(Extension::new("more").tool(tool("odd", description)))
        };
        for (description, is_offered) in [("Fine", true), ("BROKEN", false), ("BROKEN", false), ("Mended", true)] {
            let (process, chat) = scene.start_with(offering(description)).await;
            let offered = ask(&chat, "hello").await;
            assert_eq!(
                (offered.contains("work"), offered.contains("odd")),
                (true, is_offered),
                "{target:?}: {offered}"
            );
            process.harness.close().await.unwrap();
        }
        assert_eq!(scene.server.refusals().len(), 1, "{target:?}");
        assert_has(&format!("{:?}", scene.stage.world.reports()), &["left out odd"]);
    }
}

#[tokio::test]
async fn tools_beyond_the_providers_limit_are_left_out_and_reported() {
    for target in [CHAT, GPT] {
        let scene = Scene::new(target, |request| Script::new().text(request.tools().len().to_string())).await;
        let many = (0..130).map(|n| tool(&format!("t{n}"), "A tool")).fold(Extension::new("many"), Extension::tool);
        let (_process, chat) = scene.start_with(|builder| builder.install(many)).await;
        assert_eq!((&*ask(&chat, "one").await, &*ask(&chat, "two").await, scene.requests()), ("128", "128", 3));
        assert_has(&format!("{:?}", scene.stage.world.reports()), &["left out t127, t128, t129"]);
    }
}

#[tokio::test]
async fn a_request_above_the_limit_for_a_minute_is_compacted() {
    let scene = Scene::new(CHAT, |request| match request.tokens() {
        tokens @ 8001.. => {
            let words = format!("Request too large for small on tokens per min (TPM): Limit 8000, Requested {tokens}.");
            Script::error(429, "rate_limit_exceeded", &words)
        }
        _ => Script::new().text("ok"),
    })
    .await;
    let (_process, chat) = scene.start().await;
    fill(&chat, 14).await;
    assert_eq!(ask(&chat, "hello").await, "ok");
    assert_has(&scene.last_body(), &["in summary"]);
}

#[tokio::test]
async fn a_server_that_cuts_prompts_in_silence_is_reported_and_given_what_fits() {
    // The second drops whole messages, so that its count does not give its window away.
    for (most, answer) in [(4096, "whole"), (3000, "cut")] {
        let scene = Scene::new(CHAT, move |request| {
            Script::new()
                .text(if request.tokens() > most { "cut" } else { "whole" })
                .usage(request.tokens().min(most), 1)
        })
        .await;
        let (_process, chat) = scene.start().await;
        put(&chat, Write::new("note").message(Message::user(prose(2000)))).await;
        assert_eq!((&*ask(&chat, "hello").await, scene.stage.world.reports().len()), ("whole", 0));
        assert_eq!(ask(&chat, &prose(40_000)).await, answer);
        assert_has(&format!("{:?}", scene.stage.world.reports()), &["OLLAMA_CONTEXT_LENGTH", "`context_window`"]);
    }
}
