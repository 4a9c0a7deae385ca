//! Exact decimal numbers, and the bounds of a field that holds one.
//!
//! Invariant: a decimal is worked out on its digits, and is never rounded.

use std::{fmt, str::FromStr};

/// A number with at most [`Decimal::MAX_PLACES`] places, whose size is below 10^20.
///
/// It prints in normal form: no exponent, no `+`, no zeros at the end of the fraction, no `-0`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal {
    /// The number times 10^18.
    scaled: i128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadDecimal {
    #[error("it is not a plain number")]
    NotANumber,
    #[error("it has more than {} decimal places", Decimal::MAX_PLACES)]
    TooManyPlaces,
    #[error("it has more than {WHOLE_DIGITS} digits before the point")]
    TooLarge,
}

const WHOLE_DIGITS: u32 = 20;

impl Decimal {
    pub const MAX_PLACES: u32 = 18;
    const ONE: i128 = 10_i128.pow(Self::MAX_PLACES);

    /// How many digits the normal form has after the point.
    pub fn places(self) -> u32 {
        (0..Self::MAX_PLACES)
            .find(|places| self.scaled % Self::step(*places).scaled == 0)
            .unwrap_or(Self::MAX_PLACES)
    }

    /// The smallest number above zero that has this many places.
    fn step(places: u32) -> Self {
        Self { scaled: 10_i128.pow(Self::MAX_PLACES.saturating_sub(places)) }
    }
}

impl From<i64> for Decimal {
    fn from(whole: i64) -> Self {
        Self { scaled: i128::from(whole) * Self::ONE }
    }
}

/// Takes JSON's notation, and also `+1` and `.5`.
impl FromStr for Decimal {
    type Err = BadDecimal;

    fn from_str(literal: &str) -> Result<Self, BadDecimal> {
        let digits = Digits::of(literal).ok_or(BadDecimal::NotANumber)?;
        if digits.significant.is_empty() {
            return Ok(Self::default());
        }
        if digits.exponent.saturating_add(digits.significant.len() as i64) > WHOLE_DIGITS.into() {
            return Err(BadDecimal::TooLarge);
        }
        let zeros = u32::try_from(digits.exponent.saturating_add(Self::MAX_PLACES.into()))
            .map_err(|_| BadDecimal::TooManyPlaces)?;
        let size: i128 = digits.significant.parse().map_err(|_| BadDecimal::TooLarge)?;
        Ok(Self { scaled: i128::from(digits.sign) * size * 10_i128.pow(zeros) })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, size) = (if self.scaled < 0 { "-" } else { "" }, self.scaled.abs());
        write!(f, "{sign}{}", size / Self::ONE)?;
        match self.places() {
            0 => Ok(()),
            places => {
                let fraction = size % Self::ONE / Self::step(places).scaled;
                write!(f, ".{fraction:0width$}", width = places as usize)
            }
        }
    }
}

/// A number as it was written: `sign` × `significant` × 10^`exponent`.
pub(crate) struct Digits {
    pub sign: i64,
    /// Without zeros at either end, and so empty for zero.
    pub significant: String,
    pub exponent: i64,
}

impl Digits {
    /// Two numbers with at most this many digits are never the same float.
    const KEPT_BY_A_FLOAT: usize = 15;

    pub(crate) fn of(literal: &str) -> Option<Self> {
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
        fn signed(text: &str) -> (i64, &str) {
            match text.strip_prefix('-') {
                Some(rest) => (-1, rest),
                None => (1, text.strip_prefix('+').unwrap_or(text)),
            }
        }
        let (sign, unsigned) = signed(literal);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (exponent_sign, exponent) = signed(exponent);
        let (whole, fraction) = match mantissa.split_once('.') {
            Some(("", fraction)) => ("0", fraction),
            parts => parts.unwrap_or((mantissa, "0")),
        };
        // To some readers a leading zero means octal.
        if ![whole, fraction, exponent].into_iter().all(is_digits)
            || whole.len() > 1 && whole.starts_with('0')
        {
            return None;
        }
        let digits = [whole, fraction].concat();
        let digits = digits.trim_end_matches('0');
        let exponent = exponent_sign * exponent.parse().unwrap_or(i64::MAX);
        Some(Self {
            sign,
            significant: digits.trim_start_matches('0').into(),
            exponent: exponent.saturating_add(whole.len() as i64 - digits.len() as i64),
        })
    }

    /// Whether the nearest float prints as this number again.
    pub(crate) fn survive_a_float(literal: &str) -> bool {
        Self::of(literal).is_some_and(|digits| digits.significant.len() <= Self::KEPT_BY_A_FLOAT)
    }
}

/// `@decimal(MIN, MAX, PLACES)`. Both ends are included, and have at most `places` places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecimalBounds {
    pub min: Decimal,
    pub max: Decimal,
    pub places: u32,
}

impl DecimalBounds {
    /// One with a fraction where the bounds allow it, so that an agent sees how to write that.
    pub(crate) fn example(&self) -> Decimal {
        let half = if self.places > 0 { Decimal::ONE / 2 } else { 0 };
        Decimal { scaled: Decimal::ONE + half }.max(self.min).min(self.max)
    }

    /// The value next to the lowest, or next to zero, which uses every place.
    pub(crate) fn finest(&self) -> Decimal {
        let from = Decimal::default().max(self.min);
        Decimal { scaled: from.scaled + Decimal::step(self.places).scaled }.min(self.max)
    }
}
