//! Images, by each way that they can arrive.

use abide::{
    AgentTx, Error, Extension, Input, Tool, ToolOutput, Write,
    message::{Content, Image, ImageRef, Message},
    testing::Script,
};
use serde_json::json;

use super::{strict::*, support::*};

/// One that is too wide, one that is cut short, and one that is not what it says.
fn awkward(shade: u8) -> [Image; 3] {
    let whole = png(8, 8, shade);
    let cut = Image { bytes: whole.bytes[..whole.bytes.len() / 2].into(), ..whole.clone() };
    [png(4000, 2, shade), cut, Image { media_type: "image/jpeg".into(), ..whole }]
}

fn input(shade: u8) -> Input {
    awkward(shade).into_iter().fold(Input::text("look"), Input::image)
}

#[track_caller]
fn assert_mended(stage: &Stage) {
    let request = stage.last_request();
    let mut widths: Vec<_> = request.images.values().map(|png| image::load_from_memory(png).unwrap().width()).collect();
    widths.sort_unstable();
    assert_eq!(widths, [8, 2000]);
    let sent = format!("{:?}", request.messages);
    assert!(sent.contains("as it is a damaged image") && !sent.contains("image/jpeg"), "{sent}");
}

#[tokio::test(start_paused = true)]
async fn the_images_of_an_input_are_fitted_before_they_are_stored() {
    let strict = Strict::new(128_000, 128_000);
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    assert_eq!(chat.ask(input(1)).await.unwrap().text, "known: fact-early");
    assert_eq!(ask(&chat, "hello").await, "known: fact-early");
    assert_mended(&strict.stage);
    assert_eq!((strict.requests(), repairs(&chat).await.len()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn the_images_of_any_tool_are_fitted_and_the_model_is_told() {
    let output = awkward(2).into_iter().fold(ToolOutput::text("shot"), ToolOutput::image);
    let camera = Tool::new("camera", "Shoots", |_: NoArguments, _| async move { Ok(output) });
    let stage = Stage::replying([Script::call("camera", json!({})), "ok".into()]);
    let (_process, chat) = stage.start_with(|builder| builder.install(Extension::new("camera").tool(camera))).await;
    ask(&chat, "a").await;
    assert_mended(&stage);
    assert!(stage.last_request().last_text().contains("scaled down to 2000x1") && repairs(&chat).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn images_that_come_in_through_a_commit_are_repaired_before_any_request() {
    for as_write in [false, true] {
        let strict = Strict::new(128_000, 128_000);
        let (_process, chat) = strict.start().await;
        let admitted = chat.commit(|tx| {
            if !as_write {
                return tx.submit(input(3));
            }
            let stored = awkward(4).map(|Image { media_type, bytes }| {
                Content::Image(ImageRef { media_type, blob: tx.put_blob(bytes).unwrap() })
            });
            tx.write(Write::new("photos").message(Message::User(stored.into())))
        });
        admitted.await.unwrap();
        assert_eq!(ask(&chat, "hello").await, "known:");
        assert_mended(&strict.stage);
        let [repair] = &repairs(&chat).await[..] else { panic!("there was not one repair") };
        assert_eq!((&repair.data["reason"], strict.requests()), (&json!("image"), if as_write { 1 } else { 2 }));
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_is_known_by_the_images_that_were_sent_whichever_way_it_comes() {
    let (_process, chat) = Strict::new(128_000, 128_000).start().await;
    let first = chat.submit(input(5).request_id("id")).await.unwrap().id();
    assert_eq!(chat.submit(input(5).request_id("id")).await.unwrap().id(), first);
    assert_eq!(chat.commit(|tx| tx.submit(input(5).request_id("id"))).await, Ok(first));
    assert!(matches!(chat.submit(input(6).request_id("id")).await, Err(Error::RequestConflict { .. })));
}
