//! What CEL can do here beyond its standard functions.

use std::sync::Arc;

use kube::core::cel::cel::{Context, ExecutionError, Value, extractors::This};

use super::expression::from_json;
use crate::support::digest::Digest;

type Text = Arc<String>;

pub(super) fn add_to(context: &mut Context<'_>) {
    context.add_function("parseJson", parse_json);
    context.add_function("digest", |This(text): This<Text>| Arc::new(Digest::of(text.as_bytes()).short()));
    context.add_function("split", |This(text): This<Text>, separator: Text| {
        Arc::new(text.split(separator.as_str()).map(Value::from).collect::<Vec<_>>())
    });
}

/// Null for what is not JSON, so that a rule can say so in its own words.
fn parse_json(This(text): This<Text>) -> Result<Value, ExecutionError> {
    Ok(from_json(serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()))
}
