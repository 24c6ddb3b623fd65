//! From what a model wrote to arguments that fit the tool's schema.

use schemars::{JsonSchema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::entry::check_depth;

/// How many faults one error names.
const FAULTS_SHOWN: usize = 5;

/// The schema of `A`, without what only costs tokens or trips up some providers.
pub(super) fn schema_of<A: JsonSchema>() -> Value {
    let simplify = RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("title");
        if schema.get("format").and_then(Value::as_str).is_some_and(is_number_format) {
            schema.remove("format");
        }
        // An optional field is left out rather than null, and a null that a model sends for one is dropped.
        let required = schema.get("required").cloned().unwrap_or_default();
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
        for (_, field) in properties.filter(|(name, _)| !lists(&required, name)) {
            if let Some(Value::Array(types)) = field.get("type")
                && let [only, null] = types.as_slice()
                && null == "null"
            {
                field["type"] = only.clone();
                if let Some(field) = field.as_object_mut() {
                    field.retain(|key, value| key != "default" || !value.is_null());
                }
                if let Some(Value::Array(choices)) = field.get_mut("enum") {
                    choices.retain(|choice| !choice.is_null());
                }
            }
        }
    });
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.with_transform(simplify).into_generator().into_root_schema_for::<A>();
    schema.remove("description");
    if schema.get("type").is_some_and(|kind| kind == "object") {
        schema.ensure_object().entry("properties").or_insert_with(|| Map::new().into());
    }
    schema.to_value()
}

fn is_number_format(format: &str) -> bool {
    ["int", "uint", "float", "double"].iter().any(|prefix| format.starts_with(prefix))
}

/// Whether `list` is that word, or an array that holds it.
fn lists(list: &Value, word: &str) -> bool {
    list == word || list.as_array().is_some_and(|words| words.iter().any(|item| item == word))
}

pub(super) struct Schema {
    validator: Result<jsonschema::Validator, String>,
    /// A Rust type can refuse more than its schema says.
    deserializes: fn(&Value) -> Result<(), serde_json::Error>,
}

impl Schema {
    pub(super) fn new<A: DeserializeOwned>(schema: &Value) -> Self {
        let validator = match check_depth("it", schema) {
            Err(error) => Err(error.to_string()),
            Ok(()) if schema["type"] != "object" => Err("the arguments must be an object, such as a struct".into()),
            Ok(()) => jsonschema::validator_for(schema).map_err(|error| error.to_string()),
        };
        Self { validator, deserializes: |value| A::deserialize(value).map(drop) }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.validator.as_ref().map(drop).map_err(Clone::clone)
    }

    /// Makes arguments fit `schema`, where their meaning is plain, or says what is wrong with them.
    pub(super) fn conform(&self, schema: &Value, mut arguments: Value) -> Result<Value, String> {
        let validator = self.validator.as_ref().map_err(Clone::clone)?;
        if !validator.is_valid(&arguments) {
            coerce(schema, &mut arguments);
            let faults = validator.iter_errors(&arguments).take(FAULTS_SHOWN).map(|fault| {
                // Masking leaves the value out, which may be a whole file.
                format!("arguments{}: {}", fault.instance_path(), fault.masked_with("the value"))
            });
            let faults: Vec<_> = faults.collect();
            if !faults.is_empty() {
                return Err(faults.join("; "));
            }
        }
        check_depth("the value", &arguments).map_err(|error| error.to_string())?;
        (self.deserializes)(&arguments).map_err(|error| error.to_string())?;
        Ok(arguments)
    }
}

/// Parses what a model wrote. Nothing at all means no arguments.
pub(super) fn parse(text: &str) -> Result<Value, String> {
    if text.trim().is_empty() {
        return Ok(Map::new().into());
    }
    serde_json::from_str(text).map_err(|error| format!("they are not JSON: {error}"))
}

/// Mends the slips that models make: a value in quotes, a number for a string, null for an absent field.
fn coerce(schema: &Value, value: &mut Value) {
    let allows = |kind: &str| lists(&schema["type"], kind);
    let fits = |value: &Value| match value {
        Value::Null => allows("null"),
        Value::Bool(_) => allows("boolean"),
        Value::Number(number) => allows("number") || (allows("integer") && !number.is_f64()),
        Value::String(_) => allows("string"),
        Value::Array(_) => allows("array"),
        Value::Object(_) => allows("object"),
    };
    if !schema["type"].is_null() && !fits(value) {
        let mended = match &*value {
            Value::String(text) => serde_json::from_str(text).ok(),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string().into()),
            _ => None,
        };
        if let Some(mended) = mended.filter(fits) {
            *value = mended;
        }
    }

    match value {
        Value::Object(fields) => {
            let takes_null =
                |name: &str| lists(&schema["required"], name) || lists(&schema["properties"][name]["type"], "null");
            fields.retain(|name, field| !field.is_null() || takes_null(name));
            fields.iter_mut().for_each(|(name, field)| coerce(&schema["properties"][name], field));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(&schema["items"], item)),
        _ => {}
    }
}
