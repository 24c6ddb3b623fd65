//! Tool schemas in forms that providers accept. The harness checks arguments against the original, so a schema may
//! be loosened here.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const REFUSED_AT_ROOT: [&str; 6] = ["allOf", "anyOf", "oneOf", "const", "enum", "not"];
/// These hold data, in which nothing is a keyword.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];
/// These hold schemas under names of the author's choice.
const NAMED: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// The schema without the faults for which providers refuse a whole request.
pub(crate) fn portable(schema: &Value) -> Cow<'_, Value> {
    let mut schema = with_object_root(schema);
    if any_part(&schema, &|part| lacks_items(part) || has_tuple(part) || has_bad_required(part)) {
        for_each_part(schema.to_mut(), &mend);
    }
    schema
}

fn lacks_items(part: &Map<String, Value>) -> bool {
    let is_array =
        |kind: &Value| kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()));
    part.get("type").is_some_and(is_array) && part.get("items").is_none_or(|items| !items.is_object())
}

/// Drafts before 2020 wrote a tuple as a list in `items`.
fn has_tuple(part: &Map<String, Value>) -> bool {
    part.get("items").is_some_and(Value::is_array)
}

/// Draft 3 wrote `required` as a flag on the property, and some generators write null.
fn has_bad_required(part: &Map<String, Value>) -> bool {
    part.get("required").is_some_and(|required| !required.is_array())
}

fn mend(part: &mut Map<String, Value>) {
    if lacks_items(part) || has_tuple(part) {
        let tuple = part.get("items").and_then(Value::as_array).filter(|tuple| !tuple.is_empty());
        part.insert("items".into(), tuple.map_or(json!({}), |tuple| json!({ "anyOf": tuple })));
    }
    if has_bad_required(part) {
        part.shift_remove("required");
    }
}

/// Whether the schema, or any inside it, passes the test.
fn any_part(schema: &Value, test: &impl Fn(&Map<String, Value>) -> bool) -> bool {
    match schema {
        Value::Array(schemas) => schemas.iter().any(|schema| any_part(schema, test)),
        Value::Object(part) => {
            test(part)
                || part.iter().any(|(keyword, value)| match value {
                    _ if DATA.contains(&keyword.as_str()) => false,
                    Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                        named.values().any(|schema| any_part(schema, test))
                    }
                    value => any_part(value, test),
                })
        }
        _ => false,
    }
}

fn for_each_part(schema: &mut Value, change: &impl Fn(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| for_each_part(schema, change)),
        Value::Object(part) => {
            change(part);
            for (keyword, value) in part.iter_mut().filter(|(keyword, _)| !DATA.contains(&keyword.as_str())) {
                match value {
                    Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                        named.values_mut().for_each(|schema| for_each_part(schema, change));
                    }
                    value => for_each_part(value, change),
                }
            }
        }
        _ => {}
    }
}

/// The schema with a plain object at its root. Alternatives there are refused, so their properties are merged.
fn with_object_root(schema: &Value) -> Cow<'_, Value> {
    let is_plain = REFUSED_AT_ROOT.iter().all(|keyword| schema.get(keyword).is_none());
    if is_plain && schema["type"] == "object" && schema["properties"].is_object() {
        return Cow::Borrowed(schema);
    }
    let mut root = schema.as_object().cloned().unwrap_or_default();
    root.retain(|keyword, _| !REFUSED_AT_ROOT.contains(&keyword.as_str()));
    root.insert("type".into(), "object".into());

    let branches = COMBINATORS.iter().filter_map(|keyword| schema[keyword].as_array()).flatten().map(|branch| {
        let target = branch["$ref"].as_str().and_then(|reference| schema.pointer(reference.strip_prefix('#')?));
        target.unwrap_or(branch)
    });
    let mut choices = Map::new();
    for (name, property) in
        [schema].into_iter().chain(branches).filter_map(|part| part["properties"].as_object()).flatten()
    {
        if let Value::Array(known) = choices.entry(name).or_insert(json!([]))
            && !known.contains(property)
        {
            known.push(property.clone());
        }
    }
    for choice in choices.values_mut() {
        *choice = if choice.get(1).is_some() { json!({ "anyOf": choice.take() }) } else { choice[0].take() };
    }
    root.insert("properties".into(), choices.into());
    Cow::Owned(root.into())
}

/// Rewrites each `const`, which Gemini ignores, as an `enum` of one value.
pub(crate) fn spell_out_constants(schema: &mut Value) {
    for_each_part(schema, &|part| {
        if let Some(constant) = part.shift_remove("const") {
            part.insert("enum".into(), json!([constant]));
        }
    });
}
