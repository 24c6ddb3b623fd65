//! Texts, images and changes to files, as the protocol's content.

use abide::{Harness, app::FileTexts, message::ImageRef};
use agent_client_protocol::v1::schema::{ContentBlock, Diff, ImageContent, ToolCallContent};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

/// Editors read text as Markdown. Within this fence it stays as it is, whatever fences it has itself.
pub(super) fn fenced(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// What a tool has put out, without a terminal's colours.
pub(super) fn output(text: &str) -> ToolCallContent {
    fenced(&anstream::adapter::strip_str(text).to_string()).into()
}

pub(super) async fn image(harness: &Harness, image: &ImageRef) -> Result<ContentBlock> {
    Ok(match harness.blob(image.blob).await? {
        Some(bytes) => ContentBlock::Image(ImageContent::new(BASE64_STANDARD.encode(bytes), &image.media_type)),
        None => "(This image is no longer stored.)".into(),
    })
}

pub(super) fn change(file: FileTexts) -> ToolCallContent {
    // The editor must not take a file of another machine for its own.
    let path = match file.environment {
        Some(name) => format!("/{name}:{}", file.path.display()).into(),
        None => file.path,
    };
    match file.remark {
        Some(remark) => fenced(&format!("{}: {remark}", path.display())).into(),
        None => Diff::new(path, file.new).old_text(file.old).into(),
    }
}
