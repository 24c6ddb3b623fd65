//! Tool schemas in forms that providers accept. The harness checks arguments against the original, so a schema may
//! be loosened here.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The schema with a plain object at its root. Alternatives there are refused, so their properties are merged.
pub(crate) fn with_object_root(schema: &Value) -> Cow<'_, Value> {
    let is_plain = COMBINATORS.iter().all(|keyword| schema.get(keyword).is_none());
    if is_plain && schema["type"] == "object" && schema["properties"].is_object() {
        return Cow::Borrowed(schema);
    }
    let mut root = schema.as_object().cloned().unwrap_or_default();
    root.retain(|keyword, _| !COMBINATORS.contains(&keyword.as_str()));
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
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(spell_out_constants),
        Value::Object(schema) => {
            if let Some(constant) = schema.shift_remove("const") {
                schema.insert("enum".into(), json!([constant]));
            }
            for (keyword, value) in schema {
                match (keyword.as_str(), value) {
                    // These hold data, in which `const` is no keyword.
                    ("default" | "enum" | "examples", _) => {}
                    ("$defs" | "definitions" | "patternProperties" | "properties", Value::Object(named)) => {
                        named.values_mut().for_each(spell_out_constants);
                    }
                    (_, value) => spell_out_constants(value),
                }
            }
        }
        _ => {}
    }
}
