//! The editor's prompt, as an input.

use abide::{Input, environment::Mask, message::Image};
use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use crate::{exit::misuse, mentions::Attached};

/// A resource is named where it stands among the words, and its text is attached behind them, as with `@path`.
pub(super) fn input(blocks: Vec<ContentBlock>, mask: &Mask) -> Result<Input> {
    let mut message = Attached::default();
    let mut files = Vec::new();
    let mut follows_text = false;
    for block in blocks {
        let is_text = matches!(block, ContentBlock::Text(_));
        match block {
            ContentBlock::Text(words) if follows_text => message.text += &format!("\n{}", words.text),
            ContentBlock::Text(words) => message.text += &words.text,
            ContentBlock::Image(picture) => message.images.push(image(picture.mime_type, &picture.data)?),
            ContentBlock::ResourceLink(link) => message.text += &format!("[{}]({})", link.name, address(&link.uri)),
            ContentBlock::Resource(embedded) => {
                let (uri, text) = read(embedded.resource, &mut message.images)?;
                let address = address(&uri);
                let name = address.rsplit('/').find(|part| !part.is_empty()).unwrap_or(&address);
                message.text += &format!("[{name}]({address})");
                files.extend(text.map(|text| (address, text)));
            }
            _ => return Err(misuse("a prompt can hold only text, images and resources")),
        }
        follows_text = is_text;
    }
    if message.text.trim().is_empty() && message.images.is_empty() {
        return Err(misuse("the prompt is empty; say what to do"));
    }
    for (address, mut text) in files {
        mask.apply(&mut text);
        message.add_text(&address, &text);
    }
    Ok(message.input())
}

/// A resource's URI, and its text unless it is an image, which joins `images`.
fn read(resource: EmbeddedResourceResource, images: &mut Vec<Image>) -> Result<(String, Option<String>)> {
    let file = match resource {
        EmbeddedResourceResource::TextResourceContents(file) => return Ok((file.uri, Some(file.text))),
        EmbeddedResourceResource::BlobResourceContents(file) => file,
        _ => return Err(misuse("a resource must have `text` or `blob`")),
    };
    if let Some(media_type) = file.mime_type.filter(|media_type| media_type.starts_with("image/")) {
        images.push(image(media_type, &file.blob)?);
        return Ok((file.uri, None));
    }
    match String::from_utf8(decode(&file.blob, &file.uri)?) {
        Ok(text) if !text.contains('\0') => Ok((file.uri, Some(text))),
        _ => Err(misuse(format_args!("{} is neither text nor an image; give its path instead", file.uri))),
    }
}

fn image(media_type: String, base64: &str) -> Result<Image> {
    Ok(Image { media_type, bytes: decode(base64, "an image")?.into() })
}

fn decode(base64: &str, what: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(base64).map_err(|error| misuse(format_args!("{what} is not valid base64: {error}")))
}

/// A file of this machine goes by its path, which is what tools take.
fn address(uri: &str) -> String {
    match uri.strip_prefix("file://").filter(|path| path.starts_with('/')) {
        Some(path) => percent_decode_str(path).decode_utf8_lossy().into(),
        None => uri.into(),
    }
}
