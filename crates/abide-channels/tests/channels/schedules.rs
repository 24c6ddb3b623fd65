//! A schedule's answers reach its conversation's chat.

use std::time::Duration;

use abide_agent::{Script, ScriptedModel, Timestamp};
use abide_channels::{Chat, ChatKind, Incoming, Sender};
use abide_tools::schedules::Schedules;
use serde_json::json;

use crate::stage::*;

#[tokio::test(start_paused = true)]
async fn a_reminder_asked_for_in_a_chat_needs_no_approval_and_is_sent_there_after_a_restart() {
    let stage = Stage::with(ScriptedModel::replies([
        Script::call("schedule", json!({ "text": "Mention the tea.", "after": "1h" })),
        Script::text("I will."),
        Script::text("Your tea is ready."),
    ]));
    let mut service = Service::new();
    service.rules.allow = vec!["ada".into()];
    let start =
        async || stage.start_with(|builder| Schedules::local().install(builder)).await.run(service.clone()).await;

    let process = start().await;
    let request = Incoming::new("1", Sender::new("ada"), Timestamp(1_798_761_600_000), "Remind me in an hour.");
    service.deliver(&Chat::new("ada", ChatKind::Direct), vec![request], None).await;
    process.kill().await;
    stage.clock.advance(Duration::from_hours(1));
    let _process = start().await;
    settle().await;
    assert_eq!(service.texts(), ["I will.", "Your tea is ready."]);
    assert!(stage.model.requests()[2].last_text().ends_with("]\nMention the tea."));
}
