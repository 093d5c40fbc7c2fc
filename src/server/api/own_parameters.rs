//! Query parameters that belong to one route, such as the `tail` of a log. The route's module declares them
//! as constants and parses their values. The parameters that many routes share are in `call`.

use std::{collections::BTreeMap, str::FromStr};

use serde_json::{Value, json};

#[derive(PartialEq)]
pub(super) struct OwnParameter {
    pub name: &'static str,
    pub description: &'static str,
    pub form: Form,
}

/// The values that a parameter accepts.
#[derive(PartialEq)]
pub(super) enum Form {
    Text,
    Flag,
    /// A number from 1 to `max`.
    Count {
        max: u32,
    },
}

impl OwnParameter {
    pub fn schema(&self) -> Value {
        match self.form {
            Form::Text => json!({"type": "string"}),
            Form::Flag => json!({"type": "boolean"}),
            Form::Count { max } => json!({"type": "integer", "minimum": 1, "maximum": max}),
        }
    }
}

/// The values that one request gives for its route's own parameters.
#[derive(Debug, Default, PartialEq)]
pub(super) struct OwnOptions(BTreeMap<&'static str, String>);

impl OwnOptions {
    /// Adds a value, or fails if it does not have the parameter's form.
    pub fn insert(&mut self, parameter: &OwnParameter, value: &str) -> Result<(), String> {
        let name = parameter.name;
        match parameter.form {
            Form::Flag if value.parse::<bool>().is_err() => return Err(format!("`{name}` is true or false")),
            Form::Count { max } if !value.parse().is_ok_and(|count: u32| (1..=max).contains(&count)) => {
                return Err(format!("`{name}` is a number from 1 to {max}"));
            }
            _ => self.0.insert(name, value.into()),
        };
        Ok(())
    }

    /// Returns the parameter's value, if the request has one.
    pub fn get<T: FromStr>(&self, parameter: &OwnParameter) -> Option<T> {
        self.0.get(parameter.name)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_the_wrong_form_is_refused() {
        for (form, accepted, refused) in
            [(Form::Flag, "true", ["", "yes", "1"]), (Form::Count { max: 9 }, "9", ["0", "10", "-1"])]
        {
            let parameter = OwnParameter { name: "a", description: "", form };
            let mut values = OwnOptions::default();
            assert!(refused.iter().all(|value| values.insert(&parameter, value).is_err()));
            assert_eq!(values.get::<String>(&parameter), None);
            values.insert(&parameter, accepted).unwrap();
            assert_eq!(values.get::<String>(&parameter).as_deref(), Some(accepted));
        }
    }
}
