//! The decoder of `attributedBody`.

use abide_channels::imessage::{BodyError, body_text};
use fastrand::Rng;

use super::mac::archive;

/// Text that is full of what the format gives a meaning to. 冄 ends in the bytes that end a string and begin the next.
fn awkward(rng: &mut Rng, pieces: usize) -> String {
    let choices =
        ["a", " ", "\0", "\n", "冄", "汉字", "👨‍👩‍👧", "\u{fffc}", "NSString", "\u{84}\u{1}+", "\u{86}", "streamtyped"];
    (0..pieces).map(|_| choices[rng.usize(..choices.len())]).collect()
}

#[test]
fn text_is_whole_on_both_sides_of_every_width_of_length() {
    for length in [0, 1, 127, 128, 129, 255, 256, 32_767, 32_768, 65_535, 65_536, 100_000] {
        for text in ["x".repeat(length), "家".repeat(length / 3) + &"!".repeat(length % 3)] {
            assert_eq!(body_text(&archive(&text, &[])).as_ref(), Ok(&text), "{length}");
        }
    }
}

#[test]
fn any_text_comes_back_exactly_whatever_follows_it() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let pieces = rng.usize(..200);
        let (text, value) = (awkward(rng, pieces), awkward(rng, 5));
        assert_eq!(body_text(&archive(&text, &[("name", &value)])), Ok(text), "seed {seed}");
    }
}

#[test]
fn a_body_that_is_cut_short_gives_an_error_or_the_whole_text() {
    for seed in 0..20 {
        let text = awkward(&mut Rng::with_seed(seed), 60);
        let body = archive(&text, &[]);
        let outcomes: Vec<_> = (0..=body.len()).map(|end| body_text(&body[..end]).ok()).collect();
        assert!(outcomes.iter().flatten().all(|decoded| *decoded == text), "seed {seed}");
        assert!(outcomes.is_sorted() && outcomes[text.len()].is_none(), "seed {seed}");
    }
}

#[test]
fn a_damaged_body_never_gives_text_that_it_does_not_hold() {
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let mut body = archive(&awkward(rng, 30), &[]);
        for _ in 0..rng.usize(1..4) {
            let place = rng.usize(2..body.len());
            body[place] = rng.choice([0x00, 0x7f, 0x80, 0x81, 0x82, 0x84, 0x86, 0xff]).unwrap();
        }
        if let Ok(text) = body_text(&body) {
            let ended = [text.as_bytes(), &[0x86]].concat();
            assert!(body.windows(ended.len()).any(|window| window == ended), "seed {seed}");
        }
    }
}

#[test]
fn each_fault_has_its_own_error() {
    let body = archive("abc", &[]);
    let start = body.windows(4).position(|window| window == b"\x03abc").unwrap();
    let with = |string: &[u8]| body_text(&[&body[..start], string].concat());
    assert_eq!(with(b"\x82\xff\xff\xff\xffabc\x86"), Err(BodyError::WrongLength));
    assert_eq!(with(b"\x02abc\x86"), Err(BodyError::WrongLength));
    assert_eq!(with(b"\x03a\xffc\x86"), Err(BodyError::NotUnicode));
    assert_eq!(body_text(b"bplist00NSString\x84\x01+\x01a\x86"), Err(BodyError::NotAString));
}

#[test]
fn a_body_in_utf16_is_read_too() {
    let body: Vec<_> = "\u{feff}好 🙂".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(body_text(&body).unwrap(), "好 🙂");
    assert_eq!(body_text(&body[..body.len() - 1]), Err(BodyError::WrongLength));
    assert_eq!(body_text(&body[..body.len() - 2]), Err(BodyError::NotUnicode));
}
