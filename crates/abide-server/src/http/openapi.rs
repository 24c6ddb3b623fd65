//! The OpenAPI document, made from the types that handlers take and return. A test makes it, and the server gives the
//! committed copy, so that no program carries the code of every schema.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{Result, Route};
use crate::wire::ErrorReply;

/// A type that a handler takes or returns, and what that says about its route.
pub(crate) trait Documented {
    fn as_input(_: &mut Operation<'_>) {}

    fn as_output(_: &mut Operation<'_>) {}

    /// The query parameters that it takes.
    fn query_names() -> Vec<String> {
        Vec::new()
    }
}

impl<T: Documented> Documented for Result<T> {
    fn as_output(operation: &mut Operation<'_>) {
        T::as_output(operation);
    }
}

/// A reply with more headers.
impl<Headers, T: Documented> Documented for (Headers, T) {
    fn as_output(operation: &mut Operation<'_>) {
        T::as_output(operation);
    }
}

impl Documented for axum::http::HeaderMap {}

/// A handler whose arguments, `A`, and result are all documented.
pub(crate) trait Signature<A> {
    fn describe(operation: &mut Operation<'_>);

    fn query_names() -> Vec<String>;
}

macro_rules! signatures {
    ($(($($input:ident),*))*) => {$(
        impl<F, R, $($input: Documented),*> Signature<($($input,)*)> for F
        where
            F: FnOnce($($input),*) -> R,
            R: Future<Output: Documented>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($input::as_input(operation);)*
                R::Output::as_output(operation);
            }

            fn query_names() -> Vec<String> {
                [Vec::new(), $($input::query_names()),*].concat()
            }
        }
    )*};
}

signatures!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E));

/// One route's description, as it is put together.
pub(crate) struct Operation<'a> {
    replies: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    body: Option<Value>,
    content: Map<String, Value>,
    may_be_empty: bool,
}

/// Requests are described in place, since a type such as `Settings` requires less when read than it has when written.
fn input_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().subschema_for::<T>().to_value()
}

impl Operation<'_> {
    pub(crate) fn query<T: JsonSchema>(&mut self) {
        let object = input_schema::<T>();
        for (name, schema) in object["properties"].as_object().into_iter().flatten() {
            let required = object["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            let mut schema = schema.clone();
            // A query has no null: the parameter is left out instead.
            if let Some([kind, Value::String(null)]) = schema["type"].as_array().map(Vec::as_slice)
                && null == "null"
            {
                schema["type"] = kind.clone();
            }
            self.parameters.push(json!({ "name": name, "in": "query", "required": required, "schema": schema }));
        }
    }

    pub(crate) fn body<T: JsonSchema>(&mut self) {
        let schema = input_schema::<T>();
        let required = schema.get("required").is_some();
        self.body = Some(json!({ "required": required, "content": { "application/json": { "schema": schema } } }));
    }

    /// A reference to the schema of something that the server sends.
    pub(crate) fn schema<T: JsonSchema>(&mut self) -> Value {
        self.replies.subschema_for::<T>().to_value()
    }

    pub(crate) fn may_be_empty(&mut self) {
        self.may_be_empty = true;
    }

    pub(crate) fn reply(&mut self, media_type: &str, schema: Value) {
        self.content.insert(media_type.into(), json!({ "schema": schema }));
    }
}

/// The names of the query parameters that a `T` is read from.
pub(super) fn query_names<T: JsonSchema>() -> Vec<String> {
    input_schema::<T>()["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect()
}

/// The committed document, cut down to these routes. A server may be built without some.
pub(crate) fn committed_document(routes: &[Route]) -> Value {
    let mut document: Value = serde_json::from_str(include_str!("../../openapi.json")).unwrap_or_default();
    let mut all = document["paths"].take();
    for route in routes {
        let method = route.method.as_str().to_lowercase();
        let mut operation = all[route.path][&method].take();
        operation["summary"] = route.summary.into();
        document["paths"][route.path][method] = operation;
    }
    document
}

fn describe(route: &Route, replies: &mut SchemaGenerator) -> Value {
    let names = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
    let mut operation = Operation {
        replies,
        parameters: names.map(in_path).collect(),
        body: None,
        content: Map::new(),
        may_be_empty: false,
    };
    (route.describe)(&mut operation);

    let mut path = route.handler.rsplit("::");
    let function = path.next().unwrap_or_default();
    let module = path.next().unwrap_or_default();
    let error = json!({ "$ref": "#/components/responses/Error" });
    let mut described = json!({
        "operationId": format!("{module}_{}", function.trim_start_matches("r#")),
        "tags": [module],
        "summary": route.summary,
        "parameters": operation.parameters,
        "responses": { "200": { "description": "Done.", "content": operation.content }, "4XX": error, "5XX": error },
    });
    if operation.may_be_empty {
        described["responses"]["204"] = json!({ "description": "There is nothing to send." });
    }
    match route.role {
        Some(role) => described["x-least-role"] = json!(role),
        None => described["security"] = json!([]),
    }
    if let Some(body) = operation.body {
        described["requestBody"] = body;
    }
    described
}

pub(crate) fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut replies =
        settings.with(|settings| settings.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = describe(route, &mut replies);
    }
    let error = json!({ "application/json": { "schema": replies.subschema_for::<ErrorReply>() } });
    let mut schemas = replies.take_definitions(true);
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Abide",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "`{conversation}` is a conversation's id or its URL-encoded name. Times are Unix milliseconds. \
                            `x-least-role` is the least of viewer, member and operator that may call a route.",
        },
        "servers": [{ "url": "." }],
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Error": { "description": "Why the request was not carried out.", "content": error } },
            "schemas": schemas,
        },
    })
}
