//! Reminders and schedules, on a clock that the tests move.

use std::time::Duration;

use abide_harness::{Abort, Clock, Conversation, EntryRange, Harness, Input, NewConversation, Person, Stop, Timestamp};
use abide_storage::Memory;
use abide_testing::{Fate, Faults, Faulty, Latch, ManualClock, Script, ScriptedModel};
use abide_tools::{
    extensions,
    schedules::{self, MAX_SCHEDULES, NewSchedule, Schedule, Schedules, When},
};
use serde_json::{Value, json};

/// Vienna's clocks go from 02:00 to 03:00 on 28 March 2027, and from 03:00 back to 02:00 on 31 October.
const ZONE: &str = "Europe/Vienna";

fn time(text: &str) -> Timestamp {
    Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_millisecond())
}

struct World {
    store: Memory,
    clock: ManualClock,
    /// Holds the answer to any input that says "slow".
    slow: Latch,
}

struct Process {
    harness: Harness,
    faults: Faults,
    chat: Conversation,
}

impl World {
    fn at(now: &str) -> Self {
        Self { store: Memory::new(), clock: ManualClock::at(time(now)), slow: Latch::new() }
    }

    /// Its model makes the call that an input ends in, as `TOOL ARGUMENTS`, and otherwise repeats what it was told.
    async fn start(&self) -> Process {
        let slow = self.slow.clone();
        let model = ScriptedModel::new(move |request| {
            let text = request.last_text();
            let order = text.lines().last().and_then(|line| line.split_once(' ')).filter(|_| !request.follows_tools());
            match order.and_then(|(tool, json)| Some((tool, serde_json::from_str(json).ok()?))) {
                Some((tool, arguments)) => Script::call(tool, arguments),
                None if text.contains("slow") => Script::text("At last.").and_wait(&slow),
                None if text.ends_with("say nothing") => Script::default(),
                None => Script::text(text),
            }
        });
        let storage = Faulty::new(self.store.connect());
        let faults = storage.faults();
        let builder = Harness::builder(storage).scripted(model).clock(self.clock.clone());
        let harness = Schedules::in_zone(ZONE).unwrap().install(builder.install(extensions::subagent())).open();
        let harness = harness.await.unwrap();
        harness.resume();
        Process { chat: harness.conversation("chat").await.unwrap(), harness, faults }
    }

    fn move_to(&self, at: Timestamp) {
        self.clock.advance(at.since(self.clock.now()));
    }

    /// Lets the store's one schedule come due this often, in a new process each time, and gives the headers.
    async fn follow(&self, times: usize) -> Vec<String> {
        for _ in 0..times {
            let process = self.start().await;
            self.move_to(process.only().await.next_at);
            process.harness.quiet().await.unwrap();
            process.faults.crash().await;
        }
        self.start().await.fired().await
    }
}

impl Process {
    async fn tool(&self, arguments: Value) -> String {
        self.chat.ask(format!("schedule {arguments}")).await.unwrap().text
    }

    async fn create(&self, text: &str, when: When) -> Schedule {
        schedules::create(&self.chat, NewSchedule::new(text, when)).await.unwrap()
    }

    async fn all(&self) -> Vec<Schedule> {
        schedules::list(&self.harness, None, 100).await.unwrap()
    }

    async fn only(&self) -> Schedule {
        let [schedule] = self.all().await.try_into().unwrap();
        schedule
    }

    /// What each firing said after "is due: ".
    async fn fired(&self) -> Vec<String> {
        self.harness.quiet().await.unwrap();
        let entries = self.chat.entries(EntryRange::ALL).await.unwrap();
        let inputs = entries.iter().filter(|entry| entry.author.as_deref() == Some(schedules::AUTHOR));
        let silence = " Say all that you have to say in your last reply. \
                       If this is a check that finds nothing to tell, reply only NO_REPLY.";
        let texts = inputs.map(|input| input.text().replace(silence, "").replace(" Europe/Vienna", ""));
        texts.map(|text| text.split_once("is due: ").unwrap().1.into()).collect()
    }
}

fn cron(pattern: &str) -> When {
    When::Cron(pattern.into())
}

#[tokio::test(start_paused = true)]
async fn the_agent_learns_the_time_and_sets_lists_and_cancels_reminders() {
    let world = World::at("2027-01-04T08:00Z");
    let process = world.start().await;
    assert_eq!(process.tool(json!({})).await, "It is now Mon 2027-01-04 09:00 Europe/Vienna.\nNothing is scheduled.");
    process.tool(json!({ "text": "Tea.", "after": "1h 30m", "cron": "", "cancel": "" })).await;
    process.tool(json!({ "text": "Run.", "at": "07:00" })).await;
    process.tool(json!({ "text": "Call.", "at": "2027-01-04 09:00", "time_zone": "America/New_York" })).await;
    let all = process.all().await;
    let times = ["2027-01-04T09:30Z", "2027-01-05T06:00Z", "2027-01-04T14:00Z"].map(time);
    assert_eq!(Vec::from_iter(all.iter().map(|schedule| schedule.next_at)), times);
    assert_eq!(schedules::list(&process.harness, Some(all[0].id), 1).await.unwrap(), all[1..2]);

    assert!(process.tool(json!({ "cancel": all[1].id })).await.contains("Cancelled"));
    schedules::cancel(&process.harness, all[2].id).await.unwrap();
    assert!(
        process.tool(json!({})).await.ends_with(&format!("\n{} (once Mon 2027-01-04 10:30 {ZONE}): Tea.", all[0].id))
    );
    world.move_to(times[0]);
    assert_eq!(process.fired().await, ["Mon 2027-01-04 10:30.]\nTea."]);
    world.move_to(times[1]);
    assert_eq!((process.fired().await.len(), process.all().await), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_scheduled_is_refused_with_the_remedy() {
    let world = World::at("2027-01-04T08:00Z");
    let process = world.start().await;
    let other = process.harness.conversation("other").await.unwrap();
    let theirs = schedules::create(&other, NewSchedule::new("Theirs.", cron("0 9 * * *"))).await.unwrap();
    for (arguments, words) in [
        (json!({ "text": "x" }), "one of `after`"),
        (json!({ "text": "x", "after": "1h", "at": "10:00" }), "one of `after`"),
        (json!({ "text": "x", "after": "soon" }), "such as 20m"),
        (json!({ "text": "x", "after": "-1h" }), "has passed"),
        (json!({ "text": "x", "after": "19998 years" }), "is not a delay"),
        (json!({ "text": "x", "at": "2026-01-04 10:00" }), "it is now Mon 2027-01-04 09:00"),
        (json!({ "text": "x", "at": "2027-02-01" }), "is not a time"),
        (json!({ "text": "x", "at": "17:30-05:00" }), "give a zone as `time_zone`"),
        (json!({ "text": "x", "at": "2027-03-01T09:00[America/New_York]" }), "give a zone as `time_zone`"),
        (json!({ "text": "x", "at": "10:00", "time_zone": "Vienna" }), "IANA name"),
        (json!({ "text": "x", "cron": "0 0 9 * * *" }), "minute, hour, day, month and weekday"),
        (json!({ "text": "x", "cron": "0 9 30 2 *" }), "no day matches"),
        (json!({ "text": "x", "cron": "* 9 * * MON" }), "5 minutes apart"),
        (json!({ "text": "x".repeat(2001), "after": "1h" }), "2000 characters"),
        (json!({ "cancel": theirs.id }), "there is no schedule"),
    ] {
        let answer = process.tool(arguments).await;
        assert!(answer.starts_with("Not done") && answer.contains(words), "{answer}");
    }
    assert_eq!(process.all().await, [theirs]);
    for _ in 0..MAX_SCHEDULES {
        process.create("x", cron("*/5 * * * *")).await;
    }
    assert!(process.tool(json!({ "text": "x", "after": "1h" })).await.contains("cancel one first"));
}

#[tokio::test(start_paused = true)]
async fn across_restarts_a_skipped_time_fires_when_the_gap_ends_and_a_repeated_time_fires_once() {
    let headers = |times: &[&str]| Vec::from_iter(times.iter().map(|time| format!("{time}.]\nx")));
    for (start, pattern, times) in [
        ("2027-03-27T00:00Z", "30 2 * * *", &["Sat 2027-03-27 02:30", "Sun 2027-03-28 03:00", "Mon 2027-03-29 02:30"]),
        ("2027-10-30T00:00Z", "30 2 * * *", &["Sat 2027-10-30 02:30", "Sun 2027-10-31 02:30", "Mon 2027-11-01 02:30"]),
        (
            "2027-10-31T00:00Z",
            "30 2,9 * * *",
            &["Sun 2027-10-31 02:30", "Sun 2027-10-31 09:30", "Mon 2027-11-01 02:30"],
        ),
        ("2027-10-31T00:00Z", "30 * * * *", &["Sun 2027-10-31 02:30", "Sun 2027-10-31 02:30", "Sun 2027-10-31 03:30"]),
    ] {
        let world = World::at(start);
        let process = world.start().await;
        process.create("x", cron(pattern)).await;
        process.faults.crash().await;
        assert_eq!(world.follow(3).await, headers(times), "{pattern}");
        assert_eq!(world.start().await.only().await.missed, 0);
    }

    let process = World::at("2027-01-01T00:00Z").start().await;
    for (local, instant) in [("2027-03-28 02:30", "2027-03-28T01:00Z"), ("2027-10-31 02:30", "2027-10-31T00:30Z")] {
        assert_eq!(process.create("x", When::At(local.into())).await.next_at, time(instant));
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_only_a_recent_time_fires_and_a_reminder_always_does() {
    let world = World::at("2027-01-04T07:00Z");
    let process = world.start().await;
    process.create("Daily.", cron("0 9 * * *")).await;
    process.create("Once.", When::After("2h".into())).await;
    process.faults.crash().await;

    world.move_to(time("2027-01-06T11:00Z"));
    let process = world.start().await;
    assert_eq!(
        process.fired().await,
        ["Mon 2027-01-04 10:00. It is late: the time is now Wed 2027-01-06 12:00.]\nOnce."]
    );
    let Schedule { missed, next_at, last_at, .. } = process.only().await;
    assert_eq!((missed, next_at, last_at), (3, time("2027-01-07T08:00Z"), None));
    process.faults.crash().await;

    world.move_to(time("2027-01-08T08:40Z"));
    let process = world.start().await;
    let header =
        "Fri 2027-01-08 09:00. It is late: the time is now Fri 2027-01-08 09:40. Times skipped before this one: 4.";
    assert_eq!(process.fired().await[1..], [format!("{header}]\nDaily.")]);
    world.move_to(time("2027-01-09T08:00Z"));
    assert_eq!(process.fired().await[2..], ["Sat 2027-01-09 09:00.]\nDaily."]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_write_neither_loses_nor_doubles_a_reminder() {
    for (write, fate) in (0..7).flat_map(|write| [(write, Fate::CrashBefore), (write, Fate::CrashAfter)]) {
        let world = World::at("2027-01-04T08:00Z");
        let process = world.start().await;
        let order = || Input::text(r#"schedule {"text":"Tea.","after":"1h"}"#).request_id("tea");
        let mut writes = 0..;
        process.faults.on_write(move |_| if writes.next() == Some(write) { fate } else { Fate::Pass });
        let run = async |process: &Process| {
            process.chat.ask(order()).await?;
            world.clock.advance(Duration::from_hours(1));
            process.harness.quiet().await
        };
        tokio::select! {
            _ = run(&process) => {}
            () = process.faults.crashed() => {}
        }
        process.faults.crash().await;
        let process = world.start().await;
        run(&process).await.unwrap();
        assert_eq!((process.fired().await.len(), process.all().await), (1, vec![]), "crash at write {write}");
    }
}

#[tokio::test(start_paused = true)]
async fn firings_do_not_pile_up_in_a_busy_conversation_and_outlast_an_abort() {
    let world = World::at("2027-01-04T08:00Z");
    let process = world.start().await;
    process.create("Check.", cron("*/5 * * * *")).await;
    process.chat.submit("Something slow.").await.unwrap();
    world.slow.reached(1).await;
    for _ in 0..4 {
        let due = process.only().await.next_at;
        world.move_to(due);
        while process.only().await.next_at == due {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    process.chat.abort().await.unwrap();
    assert_eq!((process.fired().await.len(), process.only().await.missed), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn stopping_all_work_leaves_schedules_as_they_are_and_only_an_erasure_takes_them() {
    let world = World::at("2027-01-04T08:00Z");
    let process = world.start().await;
    process.create("Check.", cron("0 * * * *")).await;
    let task = format!("schedule {}", json!({ "text": "Tea.", "after": "10m" }));
    process.chat.ask(format!("subagent {}", json!({ "task": task }))).await.unwrap();
    process.chat.submit("Something slow.").await.unwrap();
    world.slow.reached(1).await;

    let before = process.all().await;
    process.chat.abort_with(Abort { background: true, ..Abort::default() }).await.unwrap();
    assert_eq!((before.len(), process.all().await), (2, before));
    world.move_to(time("2027-01-04T09:00Z"));
    assert_eq!(process.fired().await.len(), 2);
    process.chat.erase("operator").await.unwrap();
    assert_eq!(process.all().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_is_its_askers_through_subagents_and_firings_and_no_other_guest_can_cancel_it() {
    let world = World::at("2027-01-04T08:00Z");
    let process = world.start().await;
    let ask = async |name, text: String| {
        process.chat.ask(Input::text(text).on_behalf_of(Person::guest(name))).await.unwrap().text
    };
    let again = format!("schedule {}", json!({ "text": "Tea.", "after": "1h" }));
    let task = format!("schedule {}", json!({ "text": again, "after": "10m" }));
    ask("ann", format!("subagent {}", json!({ "task": task }))).await;
    assert_eq!(process.only().await.author.as_deref(), Some("ann"));
    world.move_to(process.only().await.next_at);
    assert_eq!(process.fired().await.len(), 1);

    let second = process.only().await;
    assert_eq!((second.text.as_str(), second.author.as_deref()), ("Tea.", Some("ann")));
    let cancel = format!("schedule {}", json!({ "cancel": second.id }));
    assert!(ask("bob", cancel.clone()).await.contains("only ann"));
    assert!(ask("ann", cancel).await.contains("Cancelled"));
}

#[tokio::test(start_paused = true)]
async fn cancelling_takes_back_a_firing_that_waits_its_turn() {
    let world = World::at("2027-01-04T08:00Z");
    let process = world.start().await;
    let schedule = process.create("Check.", cron("*/5 * * * *")).await;
    process.chat.submit("Something slow.").await.unwrap();
    world.slow.reached(1).await;
    world.move_to(schedule.next_at);
    process.chat.wait(|it| Ok(it.open_submissions().nth(1).map(drop))).await.unwrap();
    schedules::cancel(&process.harness, schedule.id).await.unwrap();
    world.slow.open();
    assert_eq!((process.fired().await, process.all().await), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_subagents_schedule_goes_to_the_top_and_a_fork_inherits_none() {
    let world = World::at("2027-01-04T08:00Z");
    let process = world.start().await;
    let task = format!("schedule {}", json!({ "text": "Tea.", "after": "10s" }));
    let answer = process.chat.ask(format!("subagent {}", json!({ "task": task }))).await.unwrap();
    let fork = process.chat.fork(answer.id, NewConversation::new()).await.unwrap();
    assert_eq!(process.only().await.conversation, process.chat.id());
    world.clock.advance(Duration::from_secs(10));
    assert_eq!(process.fired().await.len(), 1);
    assert_eq!(fork.entries(EntryRange::ALL).await.unwrap().pop().unwrap().id, answer.id);
}

#[tokio::test(start_paused = true)]
async fn a_firing_cannot_set_another_to_fire_at_once() {
    let world = World::at("2027-01-04T08:00Z");
    let process = world.start().await;
    for after in ["1s", "5m"] {
        process
            .create(&format!("schedule {}", json!({ "text": after, "after": after })), When::After("0s".into()))
            .await;
    }
    process.harness.quiet().await.unwrap();
    assert_eq!(process.only().await.text, "5m");
}

#[tokio::test]
async fn a_run_that_a_script_started_keeps_the_same_pace() {
    let process = World::at("2027-01-04T09:00:00Z").start().await;
    let order = Input::text(r#"schedule {"text":"again","after":"2s"}"#).author("script:watch");
    assert!(process.chat.ask(order).await.unwrap().text.contains("5 minutes away"));
    assert!(process.all().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_schedule_recovers_from_a_clock_that_was_a_year_ahead() {
    for restarts in [false, true] {
        let world = World::at("2027-01-04T08:01Z");
        let mut process = world.start().await;
        process.create("Look.", cron("*/5 * * * *")).await;
        world.move_to(time("2028-01-04T08:01Z"));
        assert_eq!(process.fired().await.len(), 1);
        if restarts {
            process.faults.crash().await;
        }
        world.clock.set(time("2027-01-04T08:02Z"));
        if restarts {
            process = world.start().await;
        }
        process.harness.quiet().await.unwrap();
        assert_eq!(process.only().await.next_at, time("2027-01-04T08:05Z"));
        world.move_to(time("2027-01-04T08:05Z"));
        assert_eq!(process.fired().await[1..], ["Mon 2027-01-04 09:05.]\nLook."]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_set_back_repeats_no_recent_time_and_brings_no_reminder_forward() {
    let world = World::at("2027-01-04T08:01Z");
    let process = world.start().await;
    process.create("Look.", cron("*/5 * * * *")).await;
    world.move_to(time("2027-01-04T08:05Z"));
    assert_eq!(process.fired().await.len(), 1);
    for now in ["2027-01-04T08:03Z", "2027-01-04T08:06Z"] {
        world.clock.set(time(now));
        assert_eq!(process.fired().await.len(), 1);
    }
    process.tool(json!({ "text": "Tea.", "at": "17:00" })).await;
    world.clock.set(time("2027-01-03T08:01Z"));
    assert_eq!(process.fired().await.len(), 1);
    assert_eq!(process.all().await[1].next_at, time("2027-01-04T16:00Z"));
}

#[tokio::test(start_paused = true)]
async fn a_scheduled_check_may_say_nothing() {
    let world = World::at("2027-01-04T08:00:00Z");
    let process = world.start().await;
    let order = format!("schedule {}", json!({ "text": "say nothing", "after": "5m" }));
    process.chat.submit(order).await.unwrap().answer().await.unwrap();
    let before = process.chat.entries(EntryRange::ALL).await.unwrap().len();
    world.move_to(process.only().await.next_at);
    process.harness.quiet().await.unwrap();

    let entries = process.chat.entries(EntryRange::ALL).await.unwrap();
    let replies: Vec<_> = entries[before..].iter().filter_map(|entry| entry.reply()).collect();
    assert!(matches!(replies[..], [reply] if reply.blocks.is_empty() && reply.stop == Stop::End), "{replies:?}");
}

#[tokio::test(start_paused = true)]
async fn a_delay_that_was_set_while_the_clock_was_ahead_starts_over() {
    let world = World::at("2028-01-04T08:00Z");
    let process = world.start().await;
    process.tool(json!({ "text": "Tea.", "after": "20m" })).await;
    process.harness.quiet().await.unwrap();
    world.clock.set(time("2027-01-04T08:00Z"));
    process.harness.quiet().await.unwrap();
    assert_eq!(process.only().await.next_at, time("2027-01-04T08:20Z"));
    world.move_to(time("2027-01-04T08:20Z"));
    assert_eq!(process.fired().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_is_in_the_latest_version_alone_wherever_a_crash_cuts_the_handover() {
    for writes in 0.. {
        let world = World::at("2027-01-04T08:00Z");
        let process = world.start().await;
        process.tool(json!({ "text": "Stays.", "cron": "0 9 * * *" })).await;
        let at = process.chat.entries(EntryRange::ALL.last(1)).await.unwrap()[0].id;
        process.tool(json!({ "text": "Is taken back.", "cron": "0 9 * * *" })).await;
        let retracted = process.chat.entries(EntryRange::ALL.after(at).first(1)).await.unwrap()[0].id;

        let mut allowed = 0..writes;
        process.faults.on_write(move |_| if allowed.next().is_some() { Fate::Pass } else { Fate::CrashAfter });
        let go_back = async {
            // Two at once, and then one from the newer of them.
            let new = || NewConversation::new().latest_version_of(process.chat.id());
            let both = (process.chat.hand_over(retracted, new()), process.chat.hand_over(retracted, new()));
            futures_util::future::try_join(both.0, both.1).await?;
            process.chat.latest_version().await?.unwrap().hand_over(retracted, new()).await?;
            process.harness.quiet().await
        };
        tokio::select! {
            _ = go_back => {}
            () = process.faults.crashed() => {}
        }
        let was_cut = process.faults.has_crashed();
        process.faults.crash().await;

        let process = world.start().await;
        process.harness.quiet().await.unwrap();
        let Some(latest) = process.chat.latest_version().await.unwrap() else {
            assert!(was_cut && process.all().await.len() == 2);
            continue;
        };
        let schedule = process.only().await;
        assert_eq!((schedule.conversation, &*schedule.text), (latest.id(), "Stays."), "after {writes} writes");
        assert!(process.chat.is_archived().await.unwrap() && !latest.is_archived().await.unwrap());
        if !was_cut {
            return assert!(writes > 2);
        }
    }
}
