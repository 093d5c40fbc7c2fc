//! Fills in `${...}` placeholders by evaluating them as CEL, with limits on the result's size and on the time
//! taken. `plan::render::placeholders` finds the placeholders. Checks, values and manifests are all filled in
//! through this module.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::expression;
use crate::{
    plan::render::placeholders,
    work::{
        self,
        json_size::{JsonSize, Limit},
    },
};

/// The time limit for all the expressions of one source, one set of values or one check.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The size of the largest result that is cached. Without this limit, different expressions could each cache
/// a copy of the same large value.
const MAX_CACHED_RESULT_BYTES: usize = 64 << 10;
const MAX_CACHE_BYTES: usize = 4 << 20;

/// Fills in placeholders, and caches the results so that an expression is evaluated once for all objects that
/// use it.
pub struct Filler {
    variables: Vec<(&'static str, Value)>,
    /// The size limit for each value that is passed to [`Self::fill`], after filling it in.
    limit: Limit,
    cache: HashMap<String, Value>,
    cache_size: usize,
    spent: Duration,
}

impl Filler {
    pub fn new(variables: Vec<(&'static str, Value)>, limit: Limit) -> Self {
        Self { variables, limit, cache: HashMap::new(), cache_size: 0, spent: Duration::ZERO }
    }

    pub fn fill(&mut self, data: &mut Value) -> Result<(), String> {
        placeholders::fill(data, &self.roots(), self.limit, &mut |source| self.evaluate(source))
    }

    /// Returns the expressions that [`Self::fill`] would evaluate.
    pub fn expressions_in(&self, data: &Value) -> Vec<String> {
        let mut expressions = Vec::new();
        // `fill` reports a malformed placeholder.
        let _ = placeholders::fill(&mut data.clone(), &self.roots(), self.limit, &mut |source| {
            expressions.push(source.into());
            Ok(Value::Null)
        });
        expressions
    }

    fn roots(&self) -> Vec<&'static str> {
        self.variables.iter().map(|(name, _)| *name).collect()
    }

    fn evaluate(&mut self, source: &str) -> Result<Value, String> {
        if let Some(known) = self.cache.get(source) {
            return Ok(known.clone());
        } else if self.spent > TIME_LIMIT {
            return Err(format!(
                "the placeholders are over the limit of {TIME_LIMIT:?} in all; use fewer or simpler ones"
            ));
        }
        work::pause_if_throttled();
        let began = Instant::now();
        let result = expression::value(source, self.variables.clone())?;
        self.spent += began.elapsed();
        let size = JsonSize::of(&result).parsed_size() + source.len();
        if size <= MAX_CACHED_RESULT_BYTES && self.cache_size + size <= MAX_CACHE_BYTES {
            self.cache_size += size;
            self.cache.insert(source.into(), result.clone());
        }
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::limits::OBJECT;

    #[test]
    fn after_the_time_limit_only_cached_placeholders_are_filled() {
        let mut filler = Filler::new(vec![("values", json!({"a": 1, "b": 2}))], OBJECT);
        filler.fill(&mut json!("${values.a}")).unwrap();
        assert!(!filler.spent.is_zero());
        filler.spent += TIME_LIMIT;
        assert_eq!(filler.fill(&mut json!("${values.a}")), Ok(()));
        assert!(filler.fill(&mut json!("${values.b}")).unwrap_err().contains("over the limit of 10s"));
    }
}
