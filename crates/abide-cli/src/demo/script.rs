//! What the scripted model says. It depends on the request alone, so a restart or a fork changes nothing.

use abide::{
    message::{Block, Message, ToolCall, ToolResult},
    models::ModelRequest,
};
use serde_json::{Value, json};

use super::{
    searches::{RAN_AGAIN, SEARCHES},
    trip::{Day, Plan, SAVE_PLAN},
};

const SUBAGENT: &str = "subagent";
const BRIEF: &str = "Research a weekend in Vienna, Friday to Sunday, for someone who comes from Munich and loves \
    museums. Look up the weather, the museums and the trains at the same time, and report what you find.";

/// How the subagent extension starts the message that brings a report.
const REPORT: &str = "Report from subagent";
const FINDINGS: &str = "All three searches are in.";

const WHAT_I_AM: &str = "I'm a **scripted model**: I match a few words, and my search results are made up. The harness \
    around me is real. With a key set, `abide demo --model PROVIDER/ID` puts a real model in my place.";

const STARTED: &str = "A subagent is looking up the **weather**, the **museums** and the **trains**, all at once. \
    I'm free meanwhile, so ask me what to pack or where to eat.\n\n\
    The trains are slow, which gives you time to try something:\n\n\
    1. Wait until two searches are done. A note will appear here.\n\
    2. **Kill this process**, as that note says.\n\
    3. Start it again, and see what is repeated.\n\n\
    *My words are scripted, and the search results are made up.*";

const SUMMARY: &str = "The user asked for a weekend in Vienna, coming from Munich by train, with museums. \
    The plan, once made, is in the document demo.trip.";

/// Words that the user may say, and the answer to any of them.
const SMALL_TALK: [(&[&str], &str); 5] = [
    (
        &["pack", "packing", "wear", "bring", "umbrella"],
        "For three days of museums:\n\n- **Shoes** that forgive marble floors\n- A light **raincoat**\n\
         - A coin for the cloakroom lockers\n- Something to read on the train",
    ),
    (
        &["eat", "food", "dinner", "lunch", "restaurant", "coffee", "cake", "hungry"],
        "Have a *Melange* and a slice of cake in a coffee house, and stay for two hours: nobody will mind. \
         For dinner, order a schnitzel that is larger than its plate.",
    ),
    (
        &["kill", "killed", "crash", "restart", "durable", "survive"],
        "Every step is stored before it takes effect. After a kill, finished searches keep their results, and an \
         unfinished one runs again because it is declared safe to repeat. A tool that *booked* the train would not be: \
         I would be told that its outcome is unknown.",
    ),
    (&["who", "model", "scripted", "real", "hi", "hello", "hey"], WHAT_I_AM),
    (&["thanks", "thank", "cheers"], "You're welcome. *Gute Reise!*"),
];

pub(super) fn reply(request: &ModelRequest) -> Vec<Block> {
    if request.prompt.sections.iter().any(|section| section.name == "summarizer") {
        return vec![say(SUMMARY)];
    }
    let messages = &request.messages[..];
    let new = messages.rsplit(|message| matches!(message, Message::Assistant(_))).next().unwrap_or_default();
    let results: Vec<_> = new.iter().filter_map(result).collect();
    let said = new.iter().rev().find_map(input);
    let Some(first) = results.first() else { return answer(request, &said.unwrap_or_default()) };

    let mut blocks = match first.tool.as_str() {
        _ if results.iter().any(|result| result.error.is_some()) && said.is_some() => Vec::new(),
        _ if results.iter().any(|result| result.error.is_some()) => vec![say("That did not work out.")],
        SUBAGENT => vec![say(STARTED)],
        SAVE_PLAN => vec![say(present_plan(messages))],
        _ => vec![say(report(&results))],
    };
    // Someone steered while the tools ran.
    if let Some(said) = said {
        blocks.extend((!blocks.is_empty()).then(|| say("\n\n")));
        blocks.extend(answer(request, &said));
    }
    blocks
}

fn answer(request: &ModelRequest, said: &str) -> Vec<Block> {
    let lowercase = said.to_lowercase();
    let mentions = |words: &[&str]| lowercase.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
    let can_plan = [SUBAGENT, SAVE_PLAN].iter().all(|name| request.prompt.tools.iter().any(|tool| tool.name == *name));
    let stage = Stage::of(&request.messages);

    if said == BRIEF {
        let searches = SEARCHES.iter().map(|search| call(&search.tool(), json!({ "city": "Vienna" })));
        return [think("None of the searches depends on another, so they can all run at once.")]
            .into_iter()
            .chain(searches)
            .collect();
    }
    if said.starts_with(REPORT) && said.contains(FINDINGS) {
        let thought = "It rains on Saturday, so that is the day for the big museum. The Clock Museum is closed on \
            Sunday, which leaves Friday for it, and Sunday for the garden.";
        return vec![think(thought), call(SAVE_PLAN, json!(plan()))];
    }
    if said.starts_with(REPORT) {
        return vec![say("The subagent came back without findings. Say **again**, and I'll start over.")];
    }
    let wants_plan = stage == Stage::Before && mentions(&["plan", "trip", "holiday", "weekend", "vienna"]);
    if can_plan && (wants_plan || mentions(&["again"])) {
        let thought = "I need the weather, the museums and the trains. That will take a while, so a subagent should do \
            it in the background while I stay free to talk.";
        let delegate = call(SUBAGENT, json!({ "task": BRIEF, "background": true }));
        return vec![think(thought), say("Vienna is a fine choice. I'll have the facts looked up."), delegate];
    }

    let status = match stage {
        Stage::Before if can_plan => "Ask me to **plan a trip**.",
        Stage::Before => "Run `abide demo` to see me plan a trip.",
        Stage::Searching => "The subagent is still searching. Its report will reach me as a message.",
        Stage::After => "The searches are over. Say **again** to repeat them, or ask what to pack or where to eat.",
    };
    vec![say(match SMALL_TALK.iter().find(|(words, _)| mentions(words)) {
        Some((_, answer)) if stage == Stage::Searching => format!("{answer}\n\n{status}"),
        Some((_, answer)) => answer.to_string(),
        None if mentions(&["status", "progress", "going", "done", "ready", "yet"]) => status.into(),
        None => format!("My script has no line for that. {WHAT_I_AM}\n\n{status}"),
    })]
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Before,
    Searching,
    After,
}

impl Stage {
    fn of(messages: &[Message]) -> Self {
        let stage = |message: &Message| match result(message) {
            Some(result) => (result.tool == SUBAGENT && result.error.is_none()).then_some(Self::Searching),
            None => input(message)?.starts_with(REPORT).then_some(Self::After),
        };
        messages.iter().rev().find_map(stage).unwrap_or(Self::Before)
    }
}

fn report(results: &[&ToolResult]) -> String {
    let section = |result: &&ToolResult| {
        format!("\n\n**The {}**\n\n{}", result.tool.trim_start_matches("search_"), result.text())
    };
    FINDINGS.to_owned() + &results.iter().map(section).collect::<String>()
}

fn plan() -> Plan {
    let days = [
        ["Friday", "Sunny, 21 °C", "Train at 07:28", "Clock Museum"],
        ["Saturday", "Rain, 15 °C", "Market stalls", "Museum of Fine Arts"],
        ["Sunday", "Clear, 19 °C", "Sculpture Garden", "Train at 16:30"],
    ];
    let day = |cells: [&str; 4]| {
        let [day, weather, morning, afternoon] = cells.map(String::from);
        Day { day, weather, morning, afternoon }
    };
    Plan { days: days.map(day).into() }
}

fn present_plan(messages: &[Message]) -> String {
    let row = |day: &Day| format!("| **{}** | {} | {} | {} |\n", day.day, day.weather, day.morning, day.afternoon);
    let report = messages.iter().rev().filter_map(input).find(|said| said.starts_with(REPORT)).unwrap_or_default();
    let moral = match report.matches(RAN_AGAIN).count() {
        0 => "No search was interrupted. Say **again**, and kill the process when two are done.",
        1 => "The process stopped, and nothing was lost. Two searches had finished, so only the third ran again.",
        _ => "The process stopped, and nothing was lost. Only the unfinished searches ran again.",
    };
    format!(
        "## Your weekend in Vienna\n\n| Day | Weather | Morning | Afternoon |\n|---|---|---|---|\n{}\n\
         - The **Clock Museum** is closed on Sunday, so it comes first.\n\
         - The **Museum of Fine Arts** is large enough to outlast Saturday's rain.\n\
         - It comes to **€112**: €83 for the trains and €29 for tickets. Don't book it: the figures are made up.\n\n\
         > {moral}",
        plan().days.iter().map(row).collect::<String>()
    )
}

fn input(message: &Message) -> Option<String> {
    matches!(message, Message::User(_)).then(|| message.text())
}

fn result(message: &Message) -> Option<&ToolResult> {
    if let Message::ToolResult(result) = message { Some(result) } else { None }
}

fn say(text: impl Into<String>) -> Block {
    Block::Text(text.into())
}

fn think(text: &str) -> Block {
    Block::Thinking { text: text.into(), opaque: Value::Null }
}

fn call(tool: &str, arguments: Value) -> Block {
    Block::Call(ToolCall { id: String::new(), name: tool.into(), arguments: arguments.to_string() })
}
