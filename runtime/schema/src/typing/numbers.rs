//! Reads what was sent as a whole number or a decimal, exactly.

use serde_json::Value;
use writgate_core::{code::Code, value::MAX_INTEGER};

use super::{Fault, Typing};
use crate::{
    BadDecimal, Decimal, DecimalBounds,
    decimal::Digits,
    json::{self, NotWhole},
};

impl Typing<'_> {
    pub(super) fn integer(&self, sent: &Value, min: i64, max: i64) -> Result<i64, Fault> {
        let whole = match sent {
            Value::Number(number) if !number.is_f64() => number.as_i64().ok_or(NotWhole::TooLarge),
            Value::Number(number) if self.is_lenient() => match number.as_f64() {
                // From here on, a float that another parser made may stand for its neighbour.
                Some(float) if float.abs() >= MAX_INTEGER as f64 => Err(NotWhole::TooLarge),
                Some(float) if float.fract() == 0.0 => Ok(float as i64),
                _ => Err(NotWhole::Fraction),
            },
            Value::String(text) if json::is_spelt_as_price(text.trim()) => {
                let why = "which has the decimals of a price: check the unit, and leave them out";
                return Err(Fault::new(Code::NotWhole, why));
            }
            Value::String(text) if self.is_lenient() && !may_group_thousands(text.trim()) => {
                json::whole_number(text.trim())
            }
            _ => Err(NotWhole::NotANumber),
        };
        match whole {
            Ok(whole) if (min..=max).contains(&whole) => Ok(whole),
            Ok(_) | Err(NotWhole::TooLarge) => Err(out_of_range()),
            Err(NotWhole::Fraction) => {
                Err(Fault::new(Code::NotWhole, "which is not a whole number"))
            }
            Err(NotWhole::NotANumber) => Err(Fault::wrong_type("a plain number")),
        }
    }

    pub(super) fn decimal(&self, sent: &Value, bounds: &DecimalBounds) -> Result<Decimal, Fault> {
        let parsed = match sent {
            Value::Number(number) if self.is_lenient() => {
                let literal = number.to_string();
                // Our own parser keeps such a number's digits. This float is another parser's.
                let is_whole = number
                    .as_f64()
                    .is_some_and(|it| it.fract() == 0.0 && it.abs() < MAX_INTEGER as f64);
                if number.is_f64() && !is_whole && !Digits::survive_a_float(&literal) {
                    let why = "which may have been rounded on its way: send it as a string";
                    return Err(Fault::new(Code::WrongType, why));
                }
                literal.parse()
            }
            Value::String(text) if !self.is_lenient() => text.parse(),
            // Where three places are allowed, they are what the field asks for.
            Value::String(text) if bounds.places >= 3 || !may_group_thousands(text.trim()) => {
                text.trim().parse()
            }
            Value::String(text) => match text.trim().parse::<Decimal>() {
                Ok(below_one) if text.trim().starts_with("0.") => Ok(below_one),
                Ok(_) => Err(BadDecimal::TooManyPlaces),
                Err(error) => Err(error),
            },
            _ => Err(BadDecimal::NotANumber),
        };
        let too_fine = || {
            Fault::new(Code::TooManyPlaces, "which has too many decimal places, and is not rounded")
        };
        match parsed {
            Ok(decimal) if !(bounds.min..=bounds.max).contains(&decimal) => Err(out_of_range()),
            Ok(decimal) if decimal.places() > bounds.places => Err(too_fine()),
            Ok(decimal) => Ok(decimal),
            Err(BadDecimal::TooLarge) => Err(out_of_range()),
            Err(BadDecimal::TooManyPlaces) => Err(too_fine()),
            Err(BadDecimal::NotANumber) => Err(Fault::wrong_type("a plain number")),
        }
    }
}

fn out_of_range() -> Fault {
    Fault::new(Code::OutOfRange, "which is out of range")
}

/// "5.000" is five in some countries and five thousand in others.
fn may_group_thousands(text: &str) -> bool {
    text.split_once('.')
        .is_some_and(|(_, group)| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit()))
}
