//! Checks a limit against the params of the actions that it counts.

use writgate_core::{
    limits::{Limit, LimitError, Measure, Per, hint},
    names::ActionName,
};

use crate::{Schema, Shape};

/// [`Limit::check`], and then that each covered action has the params that the limit names.
pub fn check_limit(limit: &Limit, actions: &[(&ActionName, &Schema)]) -> Result<(), LimitError> {
    limit.check(&Vec::from_iter(actions.iter().map(|(name, _)| &***name)))?;
    for (action, Schema { params, .. }) in actions.iter().filter(|(name, _)| limit.covers(name)) {
        let param = |key, name: &str| {
            params.field(name).ok_or_else(|| {
                let hint = hint(name, params.fields.iter().map(|field| field.name.as_str()));
                let message = format!("the action `{action}` has no parameter `{name}`{hint}");
                LimitError { key, message }
            })
        };
        if let Per::Param(name) = &limit.per {
            param("per", name)?;
        }
        match &limit.measure {
            Measure::Actions => {}
            Measure::Distinct(name) => _ = param("distinct", name)?,
            Measure::Sum(name) => {
                let field = param("sum", name)?;
                if matches!(field.shape, Shape::Decimal(_)) {
                    let message = format!(
                        "`{name}` of `{action}` is a decimal, and a limit sums only whole numbers: \
                         count the actions, and bound each one's `{name}` in a rule"
                    );
                    return Err(LimitError { key: "sum", message });
                }
                if field.optional || !matches!(field.shape, Shape::Integer { min: 0.., .. }) {
                    let message = format!(
                        "`{name}` of `{action}` cannot be summed: \
                         it must be a required whole number that is never negative"
                    );
                    return Err(LimitError { key: "sum", message });
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Field, Record};

    #[test]
    fn a_limit_that_would_count_nothing_is_refused_with_the_remedy() {
        let field = Field::plain;
        let fields =
            vec![field("amount", Shape::integer(1, 9)), field("delta", Shape::integer(-9, 9))];
        let schema = Schema { params: Record { fields }, facts: None };
        let action = "pay.refund".parse().unwrap();
        for (keys, complaint) in [
            ("actions = ['pay.*']\nper = 'agent'\nsum = 'params.amount'", None),
            ("actions = ['pay.refnud']\nper = 'all'", Some("did you mean `pay.refund`")),
            ("actions = ['pay.*', 'dns.*']\nper = 'all'", Some("`dns.*` matches no")),
            ("actions = []\nper = 'all'", Some("at least one action")),
            ("actions = ['*']\nper = 'agnet'", Some("did you mean `agent`")),
            ("actions = ['*']\nper = 'params.amont'", Some("did you mean `amount`")),
            ("actions = ['*']\nper = 'all'\ndistinct = 'room'", Some("no parameter `room`")),
            ("actions = ['*']\nper = 'all'\nsum = 'delta'", Some("never negative")),
            ("actions = ['*']\nper = 'all'\nsum = 'a'\ndistinct = 'b'", Some("not both")),
            ("actions = ['*']\nper = 'all'\napprovers = 'ops'", Some("needs `on_exceed")),
        ] {
            let limit = toml::from_str(&format!("name = 'l'\nmax = 4\nwindow = '2m'\n{keys}"));
            let found = limit.map_err(|error| error.message().to_owned()).and_then(|limit| {
                check_limit(&limit, &[(&action, &schema)]).map_err(|e| e.message)
            });
            match complaint {
                None => assert_eq!(found, Ok(())),
                Some(part) => {
                    assert!(found.as_ref().unwrap_err().contains(part), "{keys}: {found:?}")
                }
            }
        }
    }
}
