//! Turns an image file into one that every provider accepts. A refused image would fail each later request.

use std::{
    io::{self, Cursor},
    path::Path,
};

use abide_agent::{Image, ToolOutput, environment::Environment};
use image::{
    AnimationDecoder, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Limits,
    codecs::{gif::GifDecoder, jpeg::JpegEncoder},
};
use tokio::sync::Semaphore;

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_DECODED_BYTES: u64 = 256 << 20;
const MAX_SIDE_PIXELS: u32 = 2_000;
/// Under five million once it is in Base64.
const MAX_SENT_BYTES: usize = 3_500_000;
const JPEG_QUALITY: u8 = 85;

/// Bounds the memory that a round of parallel reads can take.
static DECODERS: Semaphore = Semaphore::const_new(2);

/// The format of a file that starts with `head`, if it is one that models can see.
pub(super) fn format(head: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    image::guess_format(head).ok().filter(|format| matches!(format, Png | Jpeg | Gif | WebP))
}

pub(super) async fn read(env: &dyn Environment, path: &Path, format: ImageFormat, size: u64) -> io::Result<ToolOutput> {
    let name = path.display();
    let too_large = || ToolOutput::error(format!("{name} is too large an image to decode. Make a smaller copy."));
    if size > MAX_FILE_BYTES {
        return Ok(too_large());
    }
    let permit = DECODERS.acquire().await;
    let bytes = env.read(path, 0, MAX_FILE_BYTES as usize).await?;
    let prepared = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        prepare(bytes, format)
    });
    Ok(match prepared.await? {
        Ok((image, summary)) => ToolOutput::text(format!("{name}: {summary}.")).image(image),
        Err(ImageError::Limits(_)) => too_large(),
        Err(error) => ToolOutput::error(format!("{name} is a damaged image, and cannot be shown: {error}")),
    })
}

/// The image to send, and what to say about it.
fn prepare(bytes: Vec<u8>, format: ImageFormat) -> ImageResult<(Image, String)> {
    let picture = decode(&bytes, format)?;
    let (width, height) = (picture.width(), picture.height());
    let mut summary = format!("{}, {width}x{height} pixels", format.to_mime_type());
    let animated = format == ImageFormat::Gif && has_second_frame(&bytes)?;
    if animated {
        summary.push_str(", first frame only");
    } else if width.max(height) <= MAX_SIDE_PIXELS && bytes.len() <= MAX_SENT_BYTES {
        return Ok((attachment(bytes, format), summary));
    }

    let mut side = width.max(height).min(MAX_SIDE_PIXELS);
    loop {
        let scaled = picture.thumbnail(side, side);
        if let Some(image) = encode(&scaled, format)? {
            if side < width.max(height) {
                summary.push_str(&format!(", scaled down to {}x{}", scaled.width(), scaled.height()));
            } else if !animated {
                summary.push_str(", compressed to fit");
            }
            return Ok((image, summary));
        }
        side = side * 3 / 4;
    }
}

fn decode(bytes: &[u8], format: ImageFormat) -> ImageResult<DynamicImage> {
    if !is_whole(bytes, format) {
        return Err(io::Error::other("the file is cut short").into());
    }
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits());
    let mut decoder = reader.into_decoder()?;
    limits().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    limits
}

/// Whether the file has its end marker. Our decoders forgive a missing one, but a provider's may not.
fn is_whole(bytes: &[u8], format: ImageFormat) -> bool {
    match format {
        ImageFormat::Png => memchr::memmem::rfind(bytes, b"IEND\xae\x42\x60\x82").is_some(),
        ImageFormat::Jpeg => {
            // Skip the headers, where a thumbnail has an end marker of its own.
            let mut rest = bytes.get(2..).unwrap_or_default();
            while let [0xff, 0xe0..=0xef | 0xfe | 0xdb, high, low, ..] = *rest {
                rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
            }
            memchr::memmem::find(rest, b"\xff\xd9").is_some()
        }
        _ => true,
    }
}

fn has_second_frame(gif: &[u8]) -> ImageResult<bool> {
    let mut decoder = GifDecoder::new(Cursor::new(gif))?;
    decoder.set_limits(limits())?;
    Ok(decoder.into_frames().nth(1).is_some())
}

/// Encodes a picture small enough to send, if it can. PNG keeps text sharp, and JPEG would lose transparency.
fn encode(picture: &DynamicImage, source: ImageFormat) -> ImageResult<Option<Image>> {
    if source != ImageFormat::Jpeg {
        let mut png = Vec::new();
        picture.write_to(Cursor::new(&mut png), ImageFormat::Png)?;
        if png.len() <= MAX_SENT_BYTES {
            return Ok(Some(attachment(png, ImageFormat::Png)));
        }
    }
    if picture.has_alpha() && picture.to_rgba8().pixels().any(|pixel| pixel[3] < u8::MAX) {
        return Ok(None);
    }
    let mut jpeg = Vec::new();
    picture.to_rgb8().write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY))?;
    Ok((jpeg.len() <= MAX_SENT_BYTES).then(|| attachment(jpeg, ImageFormat::Jpeg)))
}

fn attachment(bytes: Vec<u8>, format: ImageFormat) -> Image {
    Image { media_type: format.to_mime_type().to_owned(), bytes: bytes.into() }
}
