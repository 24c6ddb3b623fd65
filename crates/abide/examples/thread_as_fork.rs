//! A channel is a conversation, and a thread is a fork at the message that it answers. Both run at once.

use abide::{Harness, Input, NewConversation, Result, message::Message, storage::Memory, testing::ScriptedModel};

#[tokio::main]
async fn main() -> Result<()> {
    // This model answers with every question that it can see.
    let model = ScriptedModel::new(|request| {
        let questions = request.messages.iter().filter(|message| matches!(message, Message::User(_)));
        questions.map(Message::text).collect::<Vec<_>>().join(" ")
    });
    let harness = Harness::builder(Memory::new()).scripted(model).open().await?;

    let channel = harness.conversation("#releases").await?;
    let announcement = channel.ask(Input::text("Is v2 out?").author("maintainer")).await?;
    channel.ask("Who is on call?").await?;

    // The fork copies no entries, and sees nothing that came after its cut.
    let thread = channel.fork(announcement.id, NewConversation::named("#releases/thread-1")).await?;
    let (in_thread, in_channel) = tokio::try_join!(thread.ask("What changed?"), channel.ask("Lunch?"))?;

    println!("thread:  {}\nchannel: {}", in_thread.text, in_channel.text);
    assert_eq!(in_thread.text, "Is v2 out? What changed?");
    assert_eq!(in_channel.text, "Is v2 out? Who is on call? Lunch?");
    Ok(harness.close().await?)
}
