//! Whatever has happened to a conversation, its requests are a function of its stored entries.

use abide::{
    Compacted, Conversation, EntryRange, NewConversation, Write,
    message::{Message, Stop},
};
use fastrand::Rng;

use super::{prompt::replayed, support::*};

async fn random_write(chat: &Conversation, random: &mut Rng, label: &str) -> Write {
    let entries = chat.entries(EntryRange::ALL.last(12)).await.unwrap();
    let (target, call) = (entries[random.usize(..entries.len())].id, ["a", "b"][random.usize(..2)]);
    match random.u8(..11) {
        0 => Write::reset(),
        1 => Write::summary(label, target),
        2 => Write::new("trim").head(target),
        3 => Write::new("edit").omit(target),
        4 => Write::new("edit").replace(target, vec![Message::user(label)]),
        5 => written_calls(&["a", "b"], if random.bool() { Stop::ToolUse } else { Stop::Aborted }),
        6 | 7 => written_result(call, &long(label, 600)),
        _ => Write::note(long(label, 2 * random.usize(10..1500))),
    }
}

#[tokio::test(start_paused = true)]
async fn each_request_equals_the_context_that_another_process_assembles_from_storage() {
    for seed in 0..12 {
        let (stage, mut random) = (Stage::new(), Rng::with_seed(seed));
        stage.tools.open();
        stage.summaries.open();
        let processes = [stage.start().await.0, stage.start().await.0];
        let (auditor, first) = stage.start().await;
        let (mut id, mut runner) = (first.id(), 0);
        put(&processes[0].harness.conversation_by_id(id), Write::note("start")).await;

        for step in 0..60 {
            let (chat, label) = (processes[runner].harness.conversation_by_id(id), format!("step {step}"));
            match random.u8(..20) {
                0 => runner = 1 - runner,
                1 => {
                    let entries = chat.entries(EntryRange::ALL.last(8)).await.unwrap();
                    let at = entries[random.usize(..entries.len())].id;
                    id = chat.fork(at, NewConversation::new()).await.unwrap().id();
                }
                2 => assert_ne!(chat.compact(None).await.unwrap(), Compacted::Stale),
                3 | 4 => chat.configure(|settings| settings.instructions = Some(label)).await.unwrap(),
                5..13 => drop(chat.write(random_write(&chat, &mut random, &label).await).await.unwrap()),
                _ => {
                    let answer = chat.ask(if random.bool() { "call" } else { "talk" }).await.unwrap();
                    chat.harness().quiet().await.unwrap();
                    let request = stage.model.requests().into_iter().rfind(|sent| !asks_for_summary(sent)).unwrap();
                    let stored = auditor.harness.conversation_by_id(id);
                    let cutoff = stored.entries(EntryRange::ALL.before(answer.id).last(1)).await.unwrap()[0].id;
                    let context = stored.context(cutoff).await.unwrap();
                    assert_eq!(spoken(&request.messages), spoken(context.messages()), "seed {seed}, step {step}");
                    assert!(request.messages == *context.messages() && request.prompt == *context.prompt());
                    assert_eq!(replayed(&request), *request.prompt, "seed {seed}, step {step}");
                    assert_paired(&request.messages);
                }
            }
        }
        assert_eq!(stage.world.reports(), [""; 0]);
    }
}
