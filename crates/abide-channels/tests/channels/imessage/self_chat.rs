//! The chat of the Mac's account with itself.

use abide_channels::State;

use super::{
    mac::{Behaviour, OWN, date},
    rig::{ANN, MINUTE, Rig, SECOND, text, until},
};

const SELF: &str = "any;-;mac@example.org";

async fn an_answer_that_comes_back_starts_no_turn_in_any_order_or_after_a_restart(rig: &mut Rig) {
    rig.tune = |channel| channel.self_chat(OWN);
    // The test writes both rows itself.
    rig.mac.behave(Behaviour { writes_no_row: true, ..Behaviour::default() });
    rig.mac.says(SELF, "history").arrives();
    rig.start().await;
    let mut states = Vec::new();
    for (outgoing_first, gap, restarts) in
        [(true, 0, false), (false, 0, true), (true, 2000, true), (false, 2000, false)]
    {
        rig.pass(MINUTE);
        rig.send(text(SELF, "pong")).await;
        states.push(State::Sent);
        until("the send", async || rig.mac.calls().len() == states.len()).await;
        let sent = rig.mac.now();
        for (is_outgoing, at) in [(outgoing_first, sent), (!outgoing_first, sent + gap)] {
            let row = rig.mac.says(SELF, "pong").with("date", date(at)).text("destination_caller_id", "");
            if is_outgoing { row.outgoing() } else { row }.arrives();
            if restarts { rig.start().await } else { rig.poll().await }
        }
        rig.delivered(&states, SECOND).await;
    }
    assert_eq!(rig.turns().await, 0);

    rig.mac.behave(Behaviour::default());
    rig.pass(SECOND * 10);
    rig.mac.says(SELF, "pong").arrives();
    assert_eq!(rig.turns().await, 1);
}

async fn the_owners_message_is_answered_once_whether_it_has_one_row_or_two(rig: &mut Rig) {
    rig.tune = |channel| channel.self_chat(OWN);
    rig.start().await;
    rig.mac.says(SELF, "only outgoing").outgoing().arrives();
    assert_eq!(rig.turns().await, 1);
    rig.pass(MINUTE);
    rig.mac.says(SELF, "twice").outgoing().arrives();
    rig.rest().await;
    rig.start().await;
    rig.pass(SECOND * 2);
    rig.mac.says(SELF, "twice").arrives();
    rig.mac.says(ANN, "to a friend").outgoing().arrives();
    rig.has_heard(SELF, &[("only outgoing", 1), ("twice", 1), ("pong", 0)]).await;
    assert_eq!(rig.turns().await, 2);
}

async fn it_is_off_until_asked_for_and_an_allowed_own_address_does_not_loop(rig: &mut Rig) {
    rig.start().await;
    rig.mac.says(SELF, "note to self").outgoing().arrives();
    rig.mac.says(SELF, "note to self").arrives();
    assert_eq!(rig.turns().await, 0);

    rig.rules.allow.push(OWN.into());
    rig.start().await;
    rig.mac.says(SELF, "ping").arrives();
    rig.rest().await;
    rig.mac.says(SELF, "pong").arrives();
    assert_eq!(rig.turns().await, 1);
}

async fn an_answer_that_messages_splits_at_its_link_is_confirmed_and_is_no_input(rig: &mut Rig) {
    rig.tune = |channel| channel.self_chat(OWN);
    rig.mac.behave(Behaviour { writes_no_row: true, ..Behaviour::default() });
    rig.mac.says(SELF, "history").arrives();
    rig.start().await;
    rig.send(text(SELF, "Look here: https://example.org/a")).await;
    until("the send", async || rig.mac.calls().len() == 1).await;
    for piece in ["Look here:", "https://example.org/a"] {
        rig.mac.says(SELF, piece).outgoing().arrives();
        rig.mac.says(SELF, piece).arrives();
    }
    rig.delivered(&[State::Sent], SECOND).await;
    assert_eq!(rig.turns().await, 0);
}

async fn echoes_that_match_no_send_are_cut_off(rig: &mut Rig) {
    rig.tune = |channel| channel.self_chat(OWN);
    rig.start().await;
    // In the one chat the text comes back changed. In the other, nothing shows that the address is the Mac's own.
    for (chat, echo) in [(SELF, "“pong”"), (ANN, "pong")] {
        let before = rig.turns().await;
        for _ in 0..9 {
            rig.mac.says(chat, echo).arrives();
            rig.rest().await;
        }
        assert_eq!(rig.turns().await - before, 6);
        rig.pass(MINUTE);
        rig.mac.says(chat, "a person again").arrives();
        assert_eq!(rig.turns().await - before, 7);
    }
    assert!(rig.reports.lock().iter().any(|report| report.contains("talking to itself")));
}

cases! {
    an_answer_that_comes_back_starts_no_turn_in_any_order_or_after_a_restart,
    the_owners_message_is_answered_once_whether_it_has_one_row_or_two,
    it_is_off_until_asked_for_and_an_allowed_own_address_does_not_loop,
    an_answer_that_messages_splits_at_its_link_is_confirmed_and_is_no_input,
    echoes_that_match_no_send_are_cut_off,
}
