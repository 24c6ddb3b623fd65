//! A conversation goes on through each real adapter, against the strict loopback server.

use abide::{
    Harness, Input,
    message::Image,
    models::{
        Api, Models,
        testing::{ChatRequest, ChatServer, Script},
    },
    storage::Memory,
};
use serde_json::json;

use super::{strict::*, support::*};

fn respond(request: &ChatRequest) -> Script {
    let known = if request.json.to_string().contains("fact-early") { "fact-early" } else { "nothing" };
    let thought = Script::new().reasoning("hm");
    match &*request.last_text() {
        "dump" => (0..8).fold(thought, |script, _| script.call("dump", json!({ "bytes": 50_000 }))),
        _ => thought.text(known),
    }
}

#[tokio::test]
async fn hello_is_answered_with_the_earlier_context_after_each_mishap_in_every_format() {
    for (api, model, signs) in [
        (Api::OpenAiChat, "small", false),
        (Api::OpenAiResponses, "gpt-6.2-sol", true),
        (Api::Anthropic, "claude-sonnet-5-6", true),
        (Api::Gemini, "gemini-3.8-flash", true),
    ] {
        for mishap in ["paste", "results", "image", "refusal", "signature"] {
            let server = ChatServer::builder().context_window(16_000).start(respond).await;
            let builder = Harness::builder(Memory::new()).models(Models::new().with("strict", server.provider(api)));
            let harness = builder.model(format!("strict/{model}")).install(dump()).open().await.unwrap();
            let chat = harness.conversation("root").await.unwrap();
            chat.configure(|settings| settings.thinking = Some(abide::models::Thinking::Low)).await.unwrap();
            ask(&chat, "fact-early").await;

            server.refuse_text(POISON);
            let input = match mishap {
                "paste" => Input::text(prose(2_000_000)),
                "results" => Input::text("dump"),
                "image" => Input::text("look").image(Image { bytes: png(8, 8, 0).bytes[..40].into(), ..png(8, 8, 0) }),
                "refusal" => Input::text(POISON),
                _ => {
                    server.expire_signatures();
                    Input::text("and now?")
                }
            };
            let ended = end(&chat.submit(input).await.unwrap()).await;
            let case = format!("{mishap} in {api:?}: {ended}, after {:?}", server.refusals());
            assert_eq!(ended == "fact-early", mishap != "refusal", "{case}");
            let refusals = server.refusals().len();
            assert_eq!(refusals > 0, mishap != "image" && (mishap != "signature" || signs), "{case}");
            assert_eq!((&*ask(&chat, "hello").await, server.refusals().len()), ("fact-early", refusals), "{case}");
        }
    }
}
