//! What the strictest providers refuse. It shares no code with the adapter, so that it can catch the adapter out.

use std::collections::HashSet;

use serde_json::Value;

use super::request::{items, role};

type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(format!($($reason)+));
        }
    };
}

pub(super) fn check(body: &Value) -> Verdict {
    require!(body.is_object(), "the body is not a JSON object");
    require!(is_filled(&body["model"]), "model is missing");
    require!(body["stream"] == true, "this server only streams");
    if let Some(tools) = body.get("tools") {
        check_tools(items(tools))?;
    }

    let messages = items(&body["messages"]);
    require!(!messages.is_empty(), "messages is empty");
    let mut calls = Calls::default();
    for (index, message) in messages.iter().enumerate() {
        check_message(index, message, &mut calls).map_err(|reason| format!("messages[{index}]: {reason}"))?;
    }
    calls.check_answered()
}

fn check_tools(tools: &[Value]) -> Verdict {
    require!(!tools.is_empty(), "tools is empty");
    let mut names = HashSet::new();
    for tool in tools {
        let name = function_name(tool)?;
        require!(names.insert(name), "duplicate tool {name}");
        require!(tool["function"]["parameters"]["type"] == "object", "the schema of {name} is not of type object");
    }
    Ok(())
}

fn check_message<'a>(index: usize, message: &'a Value, calls: &mut Calls<'a>) -> Verdict {
    let content = &message["content"];
    if role(message) != "tool" {
        calls.check_answered()?;
    }
    match role(message) {
        "system" | "developer" => require!(index == 0, "a system message must come first"),
        "user" if !items(content).is_empty() => return items(content).iter().try_for_each(check_part),
        "user" => {}
        "assistant" => {
            if let Some(made) = message.get("tool_calls") {
                require!(!items(made).is_empty(), "tool_calls is empty");
                items(made).iter().try_for_each(|call| calls.open(call))?;
                if content.is_null() {
                    return Ok(());
                }
            }
        }
        "tool" => calls.answer(&message["tool_call_id"])?,
        other => return Err(format!("unknown role {other:?}")),
    }
    require!(is_filled(content), "content is empty or not a string");
    Ok(())
}

fn check_part(part: &Value) -> Verdict {
    match part["type"].as_str() {
        Some("text") => require!(is_filled(&part["text"]), "a text part is empty"),
        Some("image_url") => {
            let url = part["image_url"]["url"].as_str().unwrap_or_default();
            let has_data = url.split_once(";base64,").is_some_and(|(_, data)| !data.is_empty());
            require!(url.starts_with("data:image/") && has_data, "an image is not a base64 data URL");
        }
        _ => return Err(format!("unknown content part {}", part["type"])),
    }
    Ok(())
}

#[derive(Default)]
struct Calls<'a> {
    seen: HashSet<&'a str>,
    unanswered: HashSet<&'a str>,
}

impl<'a> Calls<'a> {
    fn open(&mut self, call: &'a Value) -> Verdict {
        let id = call["id"].as_str().unwrap_or_default();
        require!(is_identifier(id, 40), "invalid call id {id:?}");
        require!(self.seen.insert(id), "duplicate call id {id}");
        self.unanswered.insert(id);
        function_name(call)?;
        let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
        let is_object = serde_json::from_str(arguments).is_ok_and(|arguments: Value| arguments.is_object());
        require!(is_object, "the arguments of {id} are not a JSON object in a string");
        Ok(())
    }

    fn answer(&mut self, id: &Value) -> Verdict {
        require!(id.as_str().is_some_and(|id| self.unanswered.remove(id)), "result {id} answers no open call");
        Ok(())
    }

    fn check_answered(&self) -> Verdict {
        self.unanswered.iter().min().map_or(Ok(()), |id| Err(format!("call {id} has no result directly after it")))
    }
}

/// The name in a tool's definition or in a call.
fn function_name(item: &Value) -> Result<&str, String> {
    require!(item["type"] == "function", "type is not \"function\"");
    let name = item["function"]["name"].as_str().unwrap_or_default();
    let starts_badly = name.starts_with(|first: char| first.is_ascii_digit() || first == '-');
    require!(is_identifier(name, 64) && !starts_badly, "invalid tool name {name:?}");
    Ok(name)
}

fn is_identifier(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn is_filled(text: &Value) -> bool {
    text.as_str().is_some_and(|text| !text.trim().is_empty())
}
