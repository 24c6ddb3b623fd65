//! Differences between JSON values, in which a small change stays small even inside a long string or array.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

use crate::{Error, Json};

/// Strings and arrays up to this long are replaced whole.
const SHORT: usize = 32;

/// JSON text up to this long is parsed whole to be compared. Of longer text, only the parts that differ are.
const PARSED_WHOLE_BYTES: usize = 1024;

/// One step from a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Segment {
    /// Into an array.
    Index(usize),
    /// Into an object.
    Key(String),
}

/// One operation of a patch. Positions in text count Unicode code points.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Operation {
    /// Puts `value` at `path`, which may be a new key.
    Set { path: Vec<Segment>, value: Value },
    /// Removes the key at `path`.
    Remove { path: Vec<Segment> },
    /// In the array at `path`, replaces `remove` items from `at` on with `insert`.
    Splice { path: Vec<Segment>, at: usize, remove: usize, insert: Vec<Value> },
    /// In the string at `path`, replaces `remove` characters from `at` on with `insert`.
    Text { path: Vec<Segment>, at: usize, remove: usize, insert: String },
}

/// The operations that turn `old` into `new`. The order of an object's keys is not a difference.
pub fn diff(old: &Value, new: &Value) -> Vec<Operation> {
    let mut differ = Differ::default();
    differ.values(old, new);
    differ.operations
}

/// Like [`diff`], without building what has not changed.
pub fn diff_texts(old: &Json, new: &Json) -> Result<Vec<Operation>, Error> {
    let mut differ = Differ::default();
    differ.texts(old.as_str(), new.as_str())?;
    Ok(differ.operations)
}

#[derive(Default)]
struct Differ {
    path: Vec<Segment>,
    operations: Vec<Operation>,
}

impl Differ {
    fn texts(&mut self, old: &str, new: &str) -> serde_json::Result<()> {
        let both_are = |opening| new.len() > PARSED_WHOLE_BYTES && old.starts_with(opening) && new.starts_with(opening);
        if both_are('{') {
            let mut old: BTreeMap<String, &RawValue> = serde_json::from_str(old)?;
            // New keys are added in the order in which they stand.
            let mut fields = Vec::from_iter(serde_json::from_str::<BTreeMap<String, &RawValue>>(new)?);
            fields.sort_by_key(|(_, value)| value.get().as_ptr());
            for (key, value) in fields {
                match old.remove(&key) {
                    Some(before) if before.get() == value.get() => {}
                    Some(before) => self.inside(Segment::Key(key), |this| this.texts(before.get(), value.get()))?,
                    None => {
                        let value = serde_json::from_str(value.get())?;
                        self.inside(Segment::Key(key), |this| this.set(&value));
                    }
                }
            }
            old.into_keys().for_each(|key| self.remove(key));
        } else if both_are('[') {
            let (old, new) = (items_of(old)?, items_of(new)?);
            let (at, old, new) = differing_middle(&old, &new);
            let parsed =
                |items: &[&str]| items.iter().map(|item| serde_json::from_str(item)).collect::<Result<Vec<_>, _>>();
            self.arrays(at, &parsed(old)?, &parsed(new)?);
        } else {
            self.values(&serde_json::from_str(old)?, &serde_json::from_str(new)?);
        }
        Ok(())
    }

    fn remove(&mut self, key: String) {
        self.inside(Segment::Key(key), |this| this.operations.push(Operation::Remove { path: this.path.clone() }));
    }

    fn values(&mut self, old: &Value, new: &Value) {
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => self.objects(old, new),
            (Value::Array(old), Value::Array(new)) => self.arrays(0, old, new),
            _ if old == new => {}
            (Value::String(old), Value::String(new)) if new.len() > SHORT => self.strings(old, new),
            _ => self.set(new),
        }
    }

    fn set(&mut self, value: &Value) {
        self.operations.push(Operation::Set { path: self.path.clone(), value: value.clone() });
    }

    fn inside<T>(&mut self, segment: Segment, work: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(segment);
        let result = work(self);
        self.path.pop();
        result
    }

    fn objects(&mut self, old: &Map<String, Value>, new: &Map<String, Value>) {
        for key in old.keys().filter(|key| !new.contains_key(*key)) {
            self.remove(key.clone());
        }
        for (key, value) in new {
            match old.get(key) {
                Some(before) if before == value => {}
                Some(before) => self.inside(Segment::Key(key.clone()), |this| this.values(before, value)),
                None => self.inside(Segment::Key(key.clone()), |this| this.set(value)),
            }
        }
    }

    /// Both are the items from `start` on.
    fn arrays(&mut self, start: usize, old: &[Value], new: &[Value]) {
        let (shared, old, new) = differing_middle(old, new);
        let at = start + shared;
        if let Some(dropped) = slide(old, new) {
            self.splice(at, dropped, &[]);
            self.splice(at + old.len() - dropped, 0, &new[old.len() - dropped..]);
        } else if old.len() == new.len() {
            for (index, (old, new)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new) {
                self.inside(Segment::Index(at + index), |this| this.values(old, new));
            }
        } else {
            self.splice(at, old.len(), new);
        }
    }

    fn splice(&mut self, at: usize, remove: usize, insert: &[Value]) {
        if remove > 0 || !insert.is_empty() {
            self.operations.push(Operation::Splice { path: self.path.clone(), at, remove, insert: insert.to_vec() });
        }
    }

    fn strings(&mut self, old: &str, new: &str) {
        let (old, new): (Vec<char>, Vec<char>) = (old.chars().collect(), new.chars().collect());
        let (at, old, new) = differing_middle(&old, &new);
        let mut text = |at, remove, insert: &[char]| {
            let insert = insert.iter().collect();
            self.operations.push(Operation::Text { path: self.path.clone(), at, remove, insert });
        };
        match slide(old, new) {
            Some(dropped) => {
                text(at, dropped, &[]);
                text(at + old.len() - dropped, 0, &new[old.len() - dropped..]);
            }
            None => text(at, old.len(), new),
        }
    }
}

fn items_of(array: &str) -> serde_json::Result<Vec<&str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(array)?.into_iter().map(RawValue::get).collect())
}

/// Strips what both share at the start and the end, and says how long the shared start is.
fn differing_middle<'a, T: PartialEq>(old: &'a [T], new: &'a [T]) -> (usize, &'a [T], &'a [T]) {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let old = &old[start..];
    let new = &new[start..];
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    (start, &old[..old.len() - end], &new[..new.len() - end])
}

/// If `new` is most of `old` with its start dropped and more added, as in a log, how much was dropped.
fn slide<T: PartialEq>(old: &[T], new: &[T]) -> Option<usize> {
    let probe = new.get(..SHORT.min(old.len() / 2).max(1))?;
    // Only a few candidates are checked in full, which keeps repetitive input linear.
    (1..=old.len() / 2)
        .filter(|&dropped| old[dropped..].starts_with(probe))
        .take(8)
        .find(|&dropped| new.starts_with(&old[dropped..]))
}

/// Applies operations in order. After an error, `value` holds those before it.
pub fn apply(value: &mut Value, operations: impl IntoIterator<Item = Operation>) -> Result<(), Error> {
    operations
        .into_iter()
        .try_for_each(|operation| apply_one(value, operation))
        .ok_or_else(|| Error::invalid("the patch does not fit the value"))
}

fn apply_one(root: &mut Value, operation: Operation) -> Option<()> {
    match operation {
        Operation::Set { path, value } => match path.split_last() {
            Some((Segment::Key(key), parent)) => drop(find(root, parent)?.as_object_mut()?.insert(key.clone(), value)),
            _ => *find(root, &path)? = value,
        },
        Operation::Remove { path } => {
            let (Segment::Key(key), parent) = path.split_last()? else { return None };
            find(root, parent)?.as_object_mut()?.shift_remove(key)?;
        }
        Operation::Splice { path, at, remove, insert } => {
            let items = find(root, &path)?.as_array_mut()?;
            let end = at.checked_add(remove).filter(|end| *end <= items.len())?;
            items.splice(at..end, insert);
        }
        Operation::Text { path, at, remove, insert } => {
            let Value::String(text) = find(root, &path)? else { return None };
            let start = byte_offset(text, at)?;
            let end = start + byte_offset(&text[start..], remove)?;
            text.replace_range(start..end, &insert);
        }
    }
    Some(())
}

fn byte_offset(text: &str, characters: usize) -> Option<usize> {
    text.char_indices().map(|(offset, _)| offset).chain([text.len()]).nth(characters)
}

fn find<'a>(root: &'a mut Value, path: &[Segment]) -> Option<&'a mut Value> {
    path.iter().try_fold(root, |value, segment| match segment {
        Segment::Index(index) => value.get_mut(index),
        Segment::Key(key) => value.get_mut(key),
    })
}
