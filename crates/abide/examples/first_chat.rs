//! A conversation with one typed tool.

use abide::{
    Extension, Harness, Input, Result, Tool,
    storage::Memory,
    testing::{Script, ScriptedModel},
};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    /// The city's name.
    city: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let weather = Tool::new("weather", "Today's weather", |place: Place, _call| async move {
        Ok(format!("17 degrees and raining in {}", place.city))
    });
    let model = ScriptedModel::new(|request| match request.follows_tools() {
        false => Script::call("weather", json!({ "city": "Paris" })),
        true => Script::text(format!("Take an umbrella: it is {}.", request.last_text())),
    });
    let harness = Harness::builder(Memory::new())
        .scripted(model.clone())
        .install(Extension::new("travel").tool(weather.replay_safe()))
        .open()
        .await?;

    let chat = harness.conversation("trip").await?;
    let question = Input::text("Do I need an umbrella in Paris?").request_id("message-1");
    let answer = chat.ask(question.clone()).await?;
    println!("{}", answer.text);
    assert_eq!(answer.text, "Take an umbrella: it is 17 degrees and raining in Paris.");

    // A request id makes an input exactly-once: asking again gives the stored answer.
    assert_eq!(chat.ask(question).await?, answer);
    assert_eq!(model.requests().len(), 2);
    Ok(harness.close().await?)
}
