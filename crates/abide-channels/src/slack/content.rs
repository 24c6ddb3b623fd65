//! All the text of a message. What is forwarded, and most of what apps post, is in `attachments` or `blocks`.

use serde_json::Value;

use super::api::text;
use crate::markdown::escape;

/// What is shown of a block, or of an attachment in the older form, in this order. Buttons and menus are left out.
const SHOWN: [&str; 12] = [
    "pretext",
    "title",
    "title_link",
    "text",
    "value",
    "alt_text",
    "fields",
    "elements",
    "rows",
    "blocks",
    "message_blocks",
    "footer",
];

/// In Slack's markup.
pub(super) fn markup(message: &Value) -> String {
    let mut parts = vec![text(&message["text"]).to_owned()];
    for block in list(&message["blocks"]) {
        // `text` repeats what a person has typed, and is only a summary of an app's blocks.
        if block["type"] != "rich_text" || parts[0].is_empty() {
            parts.push(shown(block));
        }
    }
    if parts[1..].iter().any(|block| block.contains(&parts[0])) {
        parts.remove(0);
    }
    parts.extend(list(&message["attachments"]).map(attachment));
    lines(parts)
}

/// It starts with a heading, so that what someone else wrote passes neither for the sender's words nor for a command.
fn attachment(attachment: &Value) -> String {
    let author = Some(text(&attachment["author_name"])).filter(|name| !name.is_empty());
    let is_message = attachment["is_share"] == true || attachment["is_msg_unfurl"] == true;
    let what = if is_message { "Forwarded" } else { "Attached" };
    let heading = author.map_or_else(|| format!("{what}:"), |name| format!("{what}, from {}:", escape(name)));
    let body = Some(shown(attachment)).filter(|body| !body.is_empty());
    format!("{heading}\n{}", body.unwrap_or_else(|| text(&attachment["fallback"]).into()))
}

/// The parser limits the depth of a value, and so that of this recursion.
fn shown(value: &Value) -> String {
    match (value, text(&value["type"])) {
        (Value::String(words), _) => words.clone(),
        (Value::Array(items), _) => lines(items.iter().map(shown)),
        (_, "actions" | "button" | "input") => String::new(),
        (_, "text" | "raw_text") => escape(text(&value["text"])),
        (_, "user") => format!("<@{}>", text(&value["user_id"])),
        (_, "channel") => format!("<#{}>", text(&value["channel_id"])),
        (_, "emoji") => format!(":{}:", text(&value["name"])),
        (_, "link") => format!("<{}|{}>", escape(text(&value["url"])), escape(text(&value["text"]))),
        (_, "rich_text_section" | "rich_text_quote" | "rich_text_preformatted") => {
            list(&value["elements"]).map(shown).collect()
        }
        (_, "table") => lines(list(&value["rows"]).map(|row| Vec::from_iter(list(row).map(shown)).join(" | "))),
        (Value::Object(fields), _) if fields.contains_key("message") => shown(&value["message"]),
        (Value::Object(_), _) => {
            // A forwarded message comes in both forms.
            let is_repeat = |key: &&&str| **key == "message_blocks" && !text(&value["text"]).is_empty();
            lines(SHOWN.iter().filter(|key| !is_repeat(key)).map(|key| shown(&value[key])))
        }
        _ => String::new(),
    }
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn lines(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.trim().is_empty())).join("\n")
}
