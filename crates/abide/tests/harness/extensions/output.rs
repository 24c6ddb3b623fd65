//! What of a tool's output reaches the model.

use abide::{
    Call, Tool, ToolOutput,
    message::Content,
    testing::Script,
    tools::{Keep, OutputLimit},
};
use serde_json::json;

use super::support::*;
use crate::world::World;

fn streaming(pieces: Vec<String>, output: ToolOutput) -> Tool {
    Tool::new("tool", "", |_: Nothing, call: Call| async move {
        pieces.iter().for_each(|piece| call.write(piece));
        Ok(output)
    })
}

async fn text_of(tool: Tool) -> String {
    round(calls(["tool"]), [kit([tool])]).await[0].text()
}

#[tokio::test(start_paused = true)]
async fn the_default_limits_are_exact() {
    for (fits, more) in [("a\n".repeat(2000), "b"), ("a".repeat(51_200), "b")] {
        assert_eq!(text_of(returning("tool", fits.as_str().into())).await, fits);
        let cut = text_of(returning("tool", format!("{fits}{more}").into())).await;
        assert!(cut.starts_with(fits.trim_end()) && cut.ends_with(": 1 more bytes were dropped.]"));
    }
}

#[tokio::test(start_paused = true)]
async fn cuts_respect_lines_or_else_characters_whether_output_is_returned_or_streamed() {
    let (lines, line) = ("one\ntwo\nthree\nfour\nfive\nsix\n", "一二三四五六七八九十");
    for (text, keep, expected) in [
        (lines, Keep::Start, "one\ntwo\n[Cut after the first 2 lines: 20 more bytes were dropped.]"),
        (lines, Keep::End, "[Cut to the last 2 lines: 19 earlier bytes were dropped.]\nfive\nsix\n"),
        (line, Keep::Start, "一二三\n[Cut after the first 9 bytes: 21 more bytes were dropped.]"),
        (line, Keep::End, "[Cut to the last 9 bytes: 21 earlier bytes were dropped.]\n八九十"),
    ] {
        let limit = OutputLimit { bytes: 10, lines: 5, keep };
        let pieces = text.chars().map(String::from).collect();
        assert_eq!(text_of(returning("tool", text.into()).output_limit(limit)).await, expected);
        assert_eq!(text_of(streaming(pieces, ().into()).output_limit(limit)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn escapes_are_stripped_even_when_split_and_returned_text_prevails() {
    let pieces = || ["\x1b[3", "1mred\x1b[0m\t好\n", "\x1b]stray\nnext"].map(String::from).to_vec();
    assert_eq!(text_of(streaming(pieces(), ().into())).await, "red\t好\n\nnext");
    assert_eq!(text_of(streaming(pieces(), "own".into())).await, "own");
}

#[tokio::test(start_paused = true)]
async fn diagnostics_and_images_are_not_counted_and_details_are_not_content() {
    let image = crate::conversations::strict::png(1, 1, 0);
    let output = ToolOutput::text("ok").diagnostic("exit status 3").image(image.clone()).details(json!({ "ui": 1 }));
    let tool = returning("tool", output).output_limit(OutputLimit { bytes: 2, ..Default::default() });
    let model = calling(calls(["tool"]));
    let (_process, chat) = start(&World::new(), &model, [kit([tool])]).await;
    chat.ask("go").await.unwrap();

    let result = results(&chat).await.remove(0);
    assert!(matches!(&result.content[..], [Content::Text(text), Content::Image(_)] if text == "ok\nexit status 3"));
    assert_eq!(result.details, json!({ "ui": 1 }));
    assert!(model.requests()[1].images.values().eq([&image.bytes]));
}

#[tokio::test(start_paused = true)]
async fn a_small_limit_does_not_cut_the_harness_s_own_errors() {
    let tool = returning("tool", "".into()).output_limit(OutputLimit { bytes: 5, ..Default::default() });
    let results = round(Script::call("tool", json!([])), [kit([tool])]).await;
    assert_has(results[0].text(), "The arguments for tool are invalid");
}

#[tokio::test(start_paused = true)]
async fn an_aborted_call_does_not_understate_what_was_dropped() {
    let tool = Tool::new("tool", "", |_: Nothing, call: Call| async move {
        call.write(&"line\n".repeat(100_000));
        std::future::pending::<abide::Result<()>>().await
    });
    let (_process, chat) = start(&World::new(), &calling(calls(["tool"])), [kit([tool])]).await;
    chat.submit("go").await.unwrap();
    until(&chat, |view| !view.outputs.is_empty()).await;
    chat.abort().await.unwrap();
    assert_has(results(&chat).await[0].text(), "first 2000 lines: at least ");
}
