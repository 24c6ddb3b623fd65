//! Differences between JSON values.

use abide_core::{
    Json,
    patch::{Operation, apply, diff, diff_texts},
};
use fastrand::Rng;
use serde_json::{Value, json};

fn text(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.choice(['a', 'b', 'c', ' ', '\n', 'é', '語', '🦀']).unwrap()).collect()
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    let length = rng.usize(..6);
    match rng.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => Value::Null,
        1 => json!(rng.u8(..3)),
        2 => json!(rng.f64()),
        3 => json!(text(rng, length * 15)),
        4 | 5 => (0..length).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..length).map(|_| (rng.u8(..8).to_string(), value(rng, depth - 1))).collect(),
    }
}

/// Makes one small change at the front, the back, both, or anywhere.
fn nudge<T>(rng: &mut Rng, items: &mut Vec<T>, new: T) {
    let (anywhere, few) = (rng.usize(..=items.len()), rng.usize(..4).min(items.len()));
    match rng.u8(..4) {
        0 => items.insert(anywhere, new),
        1 => drop(items.splice(anywhere..(anywhere + few).min(items.len()), [new])),
        2 => drop(items.drain(..few)),
        _ => {
            items.drain(..few);
            items.push(new);
        }
    }
}

fn change(rng: &mut Rng, target: &mut Value) {
    match target {
        Value::Array(items) if !items.is_empty() && rng.bool() => {
            let index = rng.usize(..items.len());
            change(rng, &mut items[index]);
        }
        Value::Array(items) => nudge(rng, items, json!("new")),
        Value::Object(fields) => {
            let key = rng.u8(..8).to_string();
            match fields.get_mut(&key) {
                Some(_) if rng.u8(..4) == 0 => drop(fields.shift_remove(&key)),
                Some(field) => change(rng, field),
                None => drop(fields.insert(key, json!(1))),
            }
        }
        Value::String(text) => {
            let mut characters: Vec<_> = text.chars().collect();
            nudge(rng, &mut characters, 'ü');
            *text = characters.into_iter().collect();
        }
        other => *other = value(rng, 0),
    }
}

/// Checks that the patch survives JSON and turns `old` into `new`. Returns its size.
fn round_trip(old: &Value, new: &Value, seed: u64) -> usize {
    let patch = serde_json::to_string(&diff(old, new)).unwrap();
    let mut patched = old.clone();
    apply(&mut patched, serde_json::from_str::<Vec<Operation>>(&patch).unwrap()).unwrap();
    assert_eq!(&patched, new, "seed {seed}");

    // Long text is compared in parts.
    let within = |value: &Value| json!({ "list": [value, "x".repeat(2000), value], "value": value });
    let (old, new) = (within(old), within(new));
    let texts = [&old, &new].map(|value| Json::new(value).unwrap());
    let mut patched = old.clone();
    apply(&mut patched, diff_texts(&texts[0], &texts[1]).unwrap()).unwrap();
    assert_eq!(patched, new, "seed {seed}");
    let [of_old, of_new, of_patched] = [&old, &new, &patched].map(|it| Json::new(it).unwrap().fingerprint().unwrap());
    assert_eq!((of_patched, of_old == of_new), (of_new, old == new), "seed {seed}");
    patch.len()
}

#[test]
fn a_patch_turns_any_value_into_any_other() {
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let old = value(rng, 3);
        let mut new = old.clone();
        assert_eq!(diff(&old, &new), []);
        (0..rng.u8(1..6)).for_each(|_| change(rng, &mut new));
        round_trip(&old, &new, seed);
        round_trip(&old, &value(rng, 3), seed);
    }
}

#[test]
fn a_small_change_to_a_large_value_gives_a_small_patch() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let rows: Vec<_> = (0..200).map(|id| json!({ "0": id, "1": text(rng, 10) })).collect();
        let old = if rng.bool() { json!([text(rng, 3000)]) } else { json!([rows]) };
        let mut new = old.clone();
        change(rng, &mut new[0]);
        let size = round_trip(&old, &new, seed);
        assert!(size < 500, "seed {seed} gave {size} bytes");
    }
}

#[test]
fn a_patch_that_does_not_fit_is_an_error() {
    for operation in [
        json!({ "op": "set", "path": ["list", 5], "value": 1 }),
        json!({ "op": "remove", "path": ["missing"] }),
        json!({ "op": "remove", "path": [] }),
        json!({ "op": "splice", "path": ["list"], "at": 1, "remove": usize::MAX, "insert": [] }),
        json!({ "op": "text", "path": ["text"], "at": 1, "remove": 1, "insert": "" }),
    ] {
        let mut value = json!({ "list": [1], "text": "é" });
        assert!(apply(&mut value, [serde_json::from_value(operation).unwrap()]).is_err());
    }
}
