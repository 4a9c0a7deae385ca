//! Random numbers that depend on the seed and on what they are for, and not on who asks first.

use writgate_core::digest::Digest;

#[derive(Clone, Copy)]
pub(super) struct Dice(pub u64);

impl Dice {
    /// A number below `sides`: always the same for this purpose and this `nth` of it.
    pub(super) fn roll(self, purpose: &str, nth: usize, sides: usize) -> usize {
        let digest = Digest::of(format!("{} {purpose} {nth}", self.0));
        let [a, b, c, d, ..] = *digest.as_bytes();
        u32::from_be_bytes([a, b, c, d]) as usize % sides
    }

    /// One of `choices`, each as often as its weight says.
    pub(super) fn pick<T: Copy>(self, purpose: &str, nth: usize, choices: &[(usize, T)]) -> T {
        let mut roll = self.roll(purpose, nth, choices.iter().map(|(weight, _)| weight).sum());
        for (weight, choice) in choices {
            let Some(rest) = roll.checked_sub(*weight) else { return *choice };
            roll = rest;
        }
        unreachable!("the roll is below the sum of the weights")
    }
}
