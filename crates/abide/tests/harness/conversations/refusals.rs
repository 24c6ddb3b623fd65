//! Requests that a provider refuses as invalid.

use abide::{
    Conversation, Input, Write,
    message::{Message, Stop},
    models::ModelErrorKind,
    storage::Fate,
    testing::Script,
};

use super::{strict::*, support::*};

fn roomy() -> Strict {
    Strict::new(128_000, 128_000)
}

/// The texts of the entries that were changed, as they are stored.
async fn set_aside(chat: &Conversation) -> Vec<String> {
    let mut texts = Vec::new();
    for edit in repairs(chat).await.into_iter().flat_map(|repair| repair.edits) {
        texts.push(chat.entry(edit.target).await.unwrap().text());
    }
    texts
}

#[tokio::test(start_paused = true)]
async fn a_refused_input_ends_unanswered_and_the_next_one_works() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    assert!(ask(&chat, POISON).await.starts_with("model_error: not allowed; the input was set aside"));
    let before = strict.requests();
    assert_eq!((ask(&chat, "hello").await, strict.requests() - before), ("known: fact-early".into(), 1));
    assert_eq!(set_aside(&chat).await, [POISON]);
    assert_eq!(repairs(&chat).await[0].data["detail"], "not allowed");
}

#[tokio::test(start_paused = true)]
async fn only_the_refused_result_of_a_round_is_set_aside_and_the_run_goes_on() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    assert_eq!([ask(&chat, "dump poison").await, ask(&chat, "hello").await], ["known: fact-early"; 2]);
    assert_eq!((set_aside(&chat).await, replies(&chat).await.len()), (vec![POISON.into()], 4));
    let paid: u64 = replies(&chat).await.iter().map(|reply| reply.usage.tokens()).sum();
    assert!(chat.usage().await.unwrap().total().tokens() > paid, "trials are paid for");
}

#[tokio::test(start_paused = true)]
async fn stale_reasoning_is_dropped_once_and_nothing_else_is() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    let before = seen(&chat).await;
    strict.rules.lock().epoch += 1;
    assert_eq!((ask(&chat, "hello").await, strict.requests()), ("known: fact-early".into(), 4));
    assert_eq!((ask(&chat, "hello").await, strict.requests()), ("known: fact-early".into(), 5));
    assert!(seen(&chat).await.starts_with(&before) && repairs(&chat).await.len() == 1);
}

#[tokio::test(start_paused = true)]
async fn a_refused_image_goes_and_its_text_is_answered() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    chat.ask(Input::text("fact-early").image(png(2, 2, 1))).await.unwrap();
    strict.rules.lock().objects = |request| !request.images.is_empty();
    let answer = chat.ask(Input::text("fact-late").image(png(2, 2, 2))).await.unwrap();
    assert_eq!(answer.text, "known: fact-early fact-late");
}

#[tokio::test(start_paused = true)]
async fn a_refused_steer_ends_alone() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    let submitted = chat.commit(|tx| {
        use abide::AgentTx;
        Ok([tx.submit("dump 1 1")?, tx.submit(Input::text(POISON).steer())?])
    });
    let [first, steer] = submitted.await.unwrap().map(|id| chat.harness().submission(id));
    assert_eq!((end(&first).await, state(&steer).await), ("known:".into(), "model_error".into()));
}

#[tokio::test(start_paused = true)]
async fn an_old_entry_that_is_refused_from_now_on_is_found_among_hundreds() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    for note in 0..300 {
        put(&chat, Write::note(if note == 123 { "newly banned" } else { "fact-early" })).await;
    }
    ask(&chat, "a").await;
    strict.rules.lock().objects = |request| request.messages.contains(&Message::user("newly banned"));
    assert_eq!(ask(&chat, "hello").await, "known: fact-early");
    assert_eq!(set_aside(&chat).await, ["newly banned"]);
    assert!(strict.requests() <= 18, "{}", strict.requests());
}

#[tokio::test(start_paused = true)]
async fn many_refused_entries_take_a_bounded_number_of_requests() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    for note in 0..200 {
        put(&chat, Write::note(if note % 2 == 0 { POISON } else { "harmless" })).await;
    }
    assert!(ask(&chat, "hello").await.starts_with("known: fact-early"));
    assert_eq!(ask(&chat, "hello").await, "known: fact-early");
    assert!(strict.requests() <= 2 + 48, "{}", strict.requests());
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_is_not_about_content_sets_nothing_aside() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    strict.rules.lock().objects = |_| true;
    assert_eq!((ask(&chat, "fact-late").await, strict.requests()), ("model_error: not allowed".into(), 6));
    strict.rules.lock().objects = |_| false;
    assert_eq!(ask(&chat, "hello").await, "known: fact-early fact-late");
    assert!(repairs(&chat).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_spell_in_which_everything_is_refused_costs_no_text_whenever_it_ends() {
    for length in 1..8 {
        let strict = roomy();
        let (_process, chat) = strict.start().await;
        ask(&chat, "fact-early").await;
        strict.rules.lock().spell = 1..1 + length;
        ask(&chat, "fact-late").await;
        assert_eq!(ask(&chat, "hello").await, "known: fact-early fact-late", "after {length} refusals");
        assert_eq!(
            seen(&chat).await,
            history(&chat).await.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_spell_that_begins_during_a_search_costs_no_text() {
    for start in 1..12 {
        let strict = roomy();
        let (_process, chat) = strict.start().await;
        ask(&chat, "fact-early").await;
        for note in ["fact-a", POISON, "fact-b"] {
            put(&chat, Write::note(note)).await;
        }
        strict.rules.lock().spell = start..usize::MAX;
        ask(&chat, "fact-late").await;
        strict.rules.lock().spell = 0..0;
        assert_eq!(ask(&chat, "hello").await, "known: fact-a fact-b fact-early fact-late", "from request {start}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_few_refused_entries_among_hundreds_take_no_others_with_them() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    for note in 0..300 {
        put(&chat, Write::note(if [200, 201, 250].contains(&note) { POISON } else { "fact-early" })).await;
    }
    assert_eq!(ask(&chat, "hello").await, "known: fact-early");
    assert_eq!(set_aside(&chat).await, [POISON; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_prompt_is_no_longer_sent_once_it_is_put_right() {
    let strict = roomy();
    strict.rules.lock().objects = |request| request.messages.iter().any(|message| message.text().contains("banned"));
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    chat.configure(|settings| settings.instructions = Some("banned".into())).await.unwrap();
    assert_eq!(ask(&chat, "fact-late").await, "model_error: not allowed");
    chat.configure(|settings| settings.instructions = Some("fine".into())).await.unwrap();
    assert_eq!(ask(&chat, "hello").await, "known: fact-early fact-late");
}

#[tokio::test(start_paused = true)]
async fn a_single_refusal_sets_nothing_aside() {
    let (_process, chat) =
        Stage::replying(["one".into(), Script::error(ModelErrorKind::Invalid, "hiccup"), "two".into()]).start().await;
    assert_eq!([ask(&chat, "a").await, ask(&chat, "b").await], ["one", "two"]);
    assert!(repairs(&chat).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_refused_first_input_fails_at_once_and_does_not_poison_the_next() {
    let strict = roomy();
    let (_process, chat) = strict.start().await;
    assert_eq!((ask(&chat, POISON).await, strict.requests()), ("model_error: not allowed".into(), 1));
    assert!(repairs(&chat).await.is_empty());
    assert_eq!(ask(&chat, "fact-next").await, "known: fact-next");
    assert_eq!(set_aside(&chat).await, [POISON]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_takes_no_tools_is_shown_the_ends_of_a_paste_without_a_tool_for_the_rest() {
    let strict = Strict::new(4096, 4096);
    strict.rules.lock().objects = |request| !request.prompt.tools.is_empty();
    let (_process, chat) = strict.start().await;
    chat.configure(|settings| settings.tools = Some(Vec::new())).await.unwrap();
    ask(&chat, "fact-early").await;
    assert_eq!(ask(&chat, &format!("{} fact-end", prose(100_000))).await, "known: fact-early fact-end");
    let before = strict.requests();
    assert_eq!((ask(&chat, "hello").await, strict.requests() - before), ("known: fact-early fact-end".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_write_of_a_recovery_changes_nothing() {
    for input in ["dump poison", POISON] {
        let mut undisturbed = None;
        for (write, fate) in [(u32::MAX, Fate::Pass)].into_iter().chain(crash_points(16)) {
            let strict = roomy();
            let (process, chat) = strict.start().await;
            ask(&chat, "fact-early").await;
            strict.rules.lock().epoch += 1;
            let input = || Input::text(input).request_id("id");
            let crashed = crashes_during(process, write, fate, chat.ask(input())).await;
            assert!(write != 15 || !crashed, "there are later writes to crash at");

            let (_process, chat) = strict.start().await;
            let ends = [end(&chat.submit(input()).await.unwrap()).await, ask(&chat, "hello").await];
            assert!(replies(&chat).await.iter().all(|reply| reply.stop != Stop::Aborted));
            let end = (ends, history(&chat).await, set_aside(&chat).await, chat.usage().await.unwrap());
            let (expected, requests) = undisturbed.get_or_insert((end.clone(), strict.requests()));
            assert_eq!((&end, &*end.0[1]), (&*expected, "known: fact-early"), "{fate:?} at {write}");
            assert!(strict.requests() <= *requests + 1, "{fate:?} at {write}");
        }
    }
}
