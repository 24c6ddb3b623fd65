use std::{fs, path::PathBuf};

use abide_agent::{ModelErrorKind, Stop};
use abide_models::testing::Script;

use crate::support::*;

#[tokio::test]
#[ignore = "reads replies captured from llama.cpp, in the folder that ABIDE_SAMPLES names"]
async fn captured_llama_cpp_replies_are_understood() {
    let folder = PathBuf::from(std::env::var_os("ABIDE_SAMPLES").expect("set ABIDE_SAMPLES to the samples folder"));
    let read = |name: &str| fs::read(folder.join("streams").join(format!("llamacpp-chat-{name}"))).unwrap();
    let replay = async |name| outcome(Script::new().raw(read(name)).close()).await.unwrap();

    let reply = replay("tool.sse").await;
    let call = reply.calls().next().unwrap();
    assert_eq!((&reply.stop, call.name.as_str(), reply.blocks.len()), (&Stop::ToolUse, "get_weather", 1));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap()["city"], "Paris");

    let reply = replay("after-tool.sse").await;
    assert!(reply.text().starts_with("The ") && reply.text().ends_with('.'));
    assert_eq!((reply.stop, reply.usage.input, reply.usage.cache_read, reply.usage.output), (Stop::End, 29, 214, 12));

    let reply = replay("length.sse").await;
    assert_eq!((reply.stop, reply.usage.output), (Stop::Length, 16));

    let reply = replay("tool-length.sse").await;
    assert_eq!((reply.calls().count(), reply.stop), (1, Stop::Length));

    let error = outcome(Script::status(400).raw(read("overflow.json")).close()).await.unwrap_err();
    assert_eq!(error.kind, ModelErrorKind::Overflow);
}
