//! Acknowledgements, reconnects, outages and health.

use std::time::Duration;

use abide_channels::{Health, slack::Slack};
use tokio_tungstenite::tungstenite::Message;

use super::{
    Team, rules,
    workspace::{APP_TOKEN, BOT, BOT_TOKEN},
};
use crate::stage::{Process, Stage, until};

async fn health_when(process: &Process, holds: impl Fn(&Health) -> bool) -> Health {
    let mut found = None;
    until("the health", async || {
        found = process.channels().health().await.unwrap().into_iter().find(&holds);
        found.is_some()
    })
    .await;
    found.unwrap()
}

#[tokio::test]
async fn an_event_is_not_acknowledged_until_it_is_stored() {
    let team = Team::on(Stage::new()).await;
    let (slack, process) = (&team.slack, team.start(rules()).await);
    slack.say("DADA", "UADA", "first", None).await;
    super::until_states(&process, &[abide_channels::State::Sent]).await;
    slack.acknowledged().await;

    process.faults.hold();
    slack.announce("message", &slack.write("DADA", "UADA", "second", None));
    process.faults.held().await;
    process.kill().await;
    assert_eq!(slack.unacknowledged(), 1);
    let _process = team.start(rules()).await;
    assert_eq!(slack.posts(2).await[1]["text"], "re: second");
}

#[tokio::test]
async fn it_reconnects_with_a_new_address_and_shrugs_off_frames_that_it_does_not_know() {
    let team = Team::on(Stage::new()).await;
    let (slack, process) = (&team.slack, team.start(rules()).await);
    health_when(&process, |health| health.healthy).await;
    for frame in
        [Message::text("{"), Message::text(r#"{"type":"events_api","payload":7}"#), Message::binary([0xff].as_slice())]
    {
        slack.frame(frame);
    }
    slack.disconnect("refresh_requested");
    slack.say("DADA", "UADA", "one", None).await;
    slack.posts(1).await;
    slack.cut();
    slack.say("DADA", "UADA", "two", None).await;
    assert_eq!((slack.posts(2).await.len(), slack.records().connections), (2, 3));

    slack.disconnect("link_disabled");
    let health = health_when(&process, |health| !health.healthy).await;
    assert_eq!(health.problem.unwrap(), "Socket Mode is switched off");
}

#[tokio::test]
async fn a_bad_token_shows_which_one_it_is_and_not_the_token() {
    let team = Team::on(Stage::new()).await;
    for (app, bot, remedy) in [("xapp-hunter2", BOT_TOKEN, "app-level token"), (APP_TOKEN, "xoxb-hunter2", "bot token")]
    {
        let slack = Slack::at(&team.slack.api_url(), app, bot, rules()).unwrap();
        let process = Stage::new().start().await.run(slack).await;
        let health = health_when(&process, |health| health.remedy.as_ref().is_some_and(|it| it.contains(remedy))).await;
        assert!(!health.healthy && !format!("{health:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn after_an_outage_that_slack_gave_up_on_it_reads_what_it_missed_and_nothing_from_before_its_first_start() {
    let team = Team::on(Stage::new()).await;
    let slack = &team.slack;
    slack.records().clock_offset = -60;
    slack.write("CTEAM", "UADA", &format!("<@{BOT}> ancient"), None);
    slack.records().clock_offset = 2;
    let process = team.start(rules()).await;
    let old = slack.say("CTEAM", "UADA", &format!("<@{BOT}> heard"), None).await;
    super::until_states(&process, &[abide_channels::State::Sent]).await;
    process.kill().await;

    slack.write("CTEAM", "UADA", "missed reply", Some(&old));
    let chatter = slack.write("CTEAM", "UBOB", "chatter", None);
    slack.write("CTEAM", "UADA", &format!("<@{BOT}> missed mention"), None);
    slack.write("CTEAM", "UADA", &format!("<@{BOT}> missed thread"), Some(&chatter));
    team.stage.clock.advance(Duration::from_hours(1));
    let _process = team.start(rules()).await;
    let mut texts: Vec<_> = slack.posts(4).await.iter().map(|post| post["text"].as_str().unwrap().to_owned()).collect();
    texts.sort();
    assert_eq!(texts, ["re: heard", "re: missed mention", "re: missed reply", "re: missed thread"]);
    assert_eq!(team.stage.model.requests().len(), 4);
}
