//! Tool schemas as they are sent. Conversations share their schemas, so each is mended and written only once.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::schema;

pub(crate) type SchemaText = Arc<RawValue>;

/// By the schema's address, which no other can have while the weak reference to it stands.
static WRITTEN: Mutex<BTreeMap<usize, (Weak<Value>, SchemaText)>> = Mutex::new(BTreeMap::new());

/// The text of its [portable](schema::portable) form.
pub(crate) fn portable(original: &Arc<Value>) -> SchemaText {
    let address = Arc::as_ptr(original).addr();
    if let Some((_, text)) = WRITTEN.lock().get(&address) {
        return text.clone();
    }
    let text = SchemaText::from(to_raw_value(&schema::portable(original)).unwrap_or_default());
    let mut written = WRITTEN.lock();
    if written.len().is_power_of_two() {
        written.retain(|_, (schema, _)| schema.strong_count() > 0);
    }
    written.insert(address, (Arc::downgrade(original), text.clone()));
    text
}
