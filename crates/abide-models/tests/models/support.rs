use std::{io::Cursor, sync::Arc};

use abide_agent::{
    BlobId, Block, Content, ImageRef, Message, Model, ModelError, ModelRequest, Prompt, Reply, Stop, ToolCall,
    ToolResult, ToolSpec,
};
use abide_models::{
    OpenAiChat,
    testing::{ChatServer, Script},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub(crate) fn request(messages: Vec<Message>) -> ModelRequest {
    ModelRequest {
        model: "local/small".parse().unwrap(),
        thinking: None,
        max_output: None,
        cache_key: "conversation-1".into(),
        prompt: Arc::default(),
        messages: Arc::new(messages),
        images: Default::default(),
    }
}

pub(crate) fn hello() -> ModelRequest {
    request(vec![Message::user("hello")])
}

pub(crate) fn offering(names: &[&str]) -> Arc<Prompt> {
    let spec =
        |name: &&str| ToolSpec { name: name.to_string(), description: "A tool".into(), parameters: no_parameters() };
    Arc::new(Prompt { sections: Vec::new(), tools: names.iter().map(spec).collect() })
}

pub(crate) fn call(id: &str, name: &str, arguments: &str) -> Block {
    Block::Call(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() })
}

pub(crate) fn assistant(blocks: Vec<Block>) -> Message {
    let (model, api) = (hello().model, OpenAiChat::API.into());
    Message::Assistant(Reply { model, api, blocks, stop: Stop::End, usage: Default::default() })
}

pub(crate) fn result(call: &str, content: Vec<Content>) -> ToolResult {
    ToolResult { call: call.into(), tool: "read".into(), content, error: None, details: Value::Null }
}

pub(crate) fn text(text: &str) -> Content {
    Content::Text(text.into())
}

pub(crate) fn no_parameters() -> Value {
    json!({ "type": "object", "properties": {} })
}

pub(crate) fn png_of_width(width: u32) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    ::image::GrayImage::new(width, 1).write_to(&mut bytes, ::image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

pub(crate) fn png() -> Vec<u8> {
    png_of_width(1)
}

pub(crate) fn png_base64() -> String {
    BASE64_STANDARD.encode(png())
}

pub(crate) fn image(bytes: &[u8]) -> Content {
    Content::Image(ImageRef { media_type: "image/png".into(), blob: BlobId::of(bytes) })
}

pub(crate) fn with_image(mut request: ModelRequest, bytes: &[u8]) -> ModelRequest {
    request.images.insert(BlobId::of(bytes), bytes.into());
    request
}

pub(crate) async fn serve(script: Script) -> (ChatServer, OpenAiChat) {
    let server = ChatServer::start(move |_| script.clone()).await;
    let provider = OpenAiChat::new(&server.base_url()).unwrap();
    (server, provider)
}

pub(crate) async fn ask(provider: &dyn Model, request: &ModelRequest) -> Result<Reply, ModelError> {
    provider.respond(request, &mut |_| {}).await
}

/// What the adapter makes of this answer.
pub(crate) async fn outcome(script: Script) -> Result<Reply, ModelError> {
    let (_server, provider) = serve(script).await;
    ask(&provider, &hello()).await
}

/// The body that the adapter sends for this request, which the server must accept.
pub(crate) async fn sent(request: &ModelRequest, configure: impl FnOnce(OpenAiChat) -> OpenAiChat) -> Value {
    let (server, provider) = serve(Script::new().text("ok")).await;
    ask(&configure(provider), request).await.unwrap();
    server.requests()[0].json.clone()
}

#[track_caller]
pub(crate) fn assert_mentions(error: &impl ToString, phrases: &[&str]) {
    let message = error.to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
    }
}
