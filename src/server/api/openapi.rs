//! Generates the OpenAPI document from the list in `routes`. The schemas and their descriptions come from the
//! handlers' request and response types. `GET /openapi.json` serves the result.

use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    Failure, ROOT,
    call::{DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, Parameter},
    route::{JSON, Route},
};
use crate::{config::Name, operations::PlanId};

pub(super) const OBJECT_NAME: &str =
    r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$";

pub(super) fn document(routes: &[Route]) -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[&route.path][route.method.as_str().to_lowercase()] = operation(route, &mut generator);
    }
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {"title": "Moorage", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": ROOT}],
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "description": "A token that the appliance's Kubernetes API accepts."}},
            "schemas": generator.take_definitions(true),
        },
    });
    for route in routes {
        let path = route.path.replace('/', "~1");
        let method = route.method.as_str().to_lowercase();
        forbid_unknown_fields(
            &mut document,
            &format!("/paths/{path}/{method}/requestBody/content/application~1json/schema"),
        );
    }
    document
}

/// Sets `additionalProperties: false` on the schema at `pointer` and on every schema below it. The recursion
/// ends because no request type contains itself.
fn forbid_unknown_fields(document: &mut Value, pointer: &str) {
    let Some(schema) = document.pointer_mut(pointer).and_then(Value::as_object_mut) else { return };
    if schema.contains_key("readOnly") {
        return;
    }
    let mut below = Vec::new();
    for (keyword, value) in schema.iter() {
        match (keyword.as_str(), value) {
            ("$ref", Value::String(target)) => below.push(target.trim_start_matches('#').to_owned()),
            ("properties", Value::Object(fields)) => {
                below.extend(fields.keys().map(|field| format!("{pointer}/properties/{field}")));
            }
            ("anyOf" | "oneOf", Value::Array(cases)) => {
                below.extend((0..cases.len()).map(|case| format!("{pointer}/{keyword}/{case}")));
            }
            ("items" | "additionalProperties", _) => below.push(format!("{pointer}/{keyword}")),
            _ => {}
        }
    }
    if schema.contains_key("properties") {
        schema.entry("additionalProperties").or_insert(false.into());
    }
    below.iter().for_each(|pointer| forbid_unknown_fields(document, pointer));
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let name = json!(generator.subschema_for::<Name>());
    let in_path = [
        ("namespace", name.clone()),
        ("name", json!({"type": "string", "maxLength": 253, "pattern": OBJECT_NAME})),
    ]
    .into_iter()
    .filter(|(key, _)| route.path.contains(&format!("{{{key}}}")))
    .map(|(key, schema)| json!({"name": key, "in": "path", "required": true, "schema": schema}));
    let in_query = route.parameters.iter().map(|parameter| {
        let (description, schema) = match parameter {
            Parameter::Limit => (
                "The maximum number of items to return.",
                json!({"type": "integer", "minimum": 1, "maximum": MAX_PAGE_SIZE, "default": DEFAULT_PAGE_SIZE}),
            ),
            Parameter::Continue => ("The `continue` value from the previous page.", json!({"type": "string"})),
            Parameter::LabelSelector => ("A Kubernetes label selector that the items must match.", json!({"type": "string"})),
            Parameter::DryRun => ("Return the usual response without changing anything.", json!({"type": "boolean"})),
            Parameter::Plan => (
                "The `Moorage-Plan` header from an earlier dry run or diff. If the plan has changed since then, the response is 409.",
                json!({"type": "string", "pattern": PlanId::PATTERN}),
            ),
            Parameter::Namespace => ("Limit the response to this namespace.", name.clone()),
            Parameter::Cluster => ("Limit the response to this cluster.", name.clone()),
            Parameter::Month => (
                "Limit the response to this month in UTC, such as `2027-01`.",
                json!({"type": "string", "pattern": "^[0-9]{4}-(0[1-9]|1[0-2])$"}),
            ),
            Parameter::Own(own) => (own.description, own.schema()),
        };
        json!({"name": parameter.name(), "in": "query", "description": description, "schema": schema})
    });
    let failure = json!({"description": "The request was refused or failed", "content": {JSON: {"schema": generator.subschema_for::<Failure>()}}});
    let content = if route.media_type == JSON {
        json!({"schema": (route.response_schema)(generator)})
    } else {
        json!({})
    };
    let success = json!({"description": "The request succeeded", "content": {route.media_type: content}});
    let words = route.path.replace("/{namespace}", "").replace("{name}", "one").replace(['/', '.'], "_");
    let mut operation = json!({
        "operationId": route.method.as_str().to_lowercase() + &words,
        "summary": route.summary,
        "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
        "responses": {route.status.as_str(): success, "4XX": failure, "5XX": failure},
    });
    if !route.permissions.is_empty() {
        let rights: Vec<_> = route.permissions.iter().map(ToString::to_string).collect();
        operation["description"] = format!("The caller must be allowed to {}.", rights.join(" and ")).into();
    }
    if let Some(takes) = route.request_schema {
        operation["requestBody"] =
            json!({"required": route.needs_body, "content": {JSON: {"schema": takes(generator)}}});
    }
    operation
}

#[cfg(test)]
mod tests {
    use super::{super::routes, *};

    #[test]
    fn every_route_is_described_once_and_every_reference_leads_somewhere() {
        let routes = routes::all();
        let document = document(&routes);
        let operations = document["paths"]
            .as_object()
            .unwrap()
            .values()
            .flat_map(|path| path.as_object().unwrap().values());
        let ids: std::collections::BTreeSet<_> = operations.map(|one| one["operationId"].as_str()).collect();
        assert_eq!(ids.len(), routes.len());
        for reference in
            document.to_string().split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next())
        {
            assert!(document.pointer(reference).is_some(), "{reference}");
        }
    }

    #[test]
    fn a_spec_takes_no_unknown_field_but_a_status_may_gain_some() {
        let document = document(&routes::all());
        let schemas = &document["components"]["schemas"];
        let specs = [&schemas["Addon"]["properties"]["spec"], &schemas["GitSource"], &schemas["Wave"]];
        for (group, is_closed) in
            [(specs, true), (["AddonStatus", "Values", "Problem"].map(|name| &schemas[name]), false)]
        {
            for schema in group {
                assert!(
                    schema.is_object() && (schema["additionalProperties"] == false) == is_closed,
                    "{schema}"
                );
            }
        }
    }
}
