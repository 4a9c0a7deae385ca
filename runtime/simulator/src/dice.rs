//! Random numbers that depend on the seed and on what they are for, and not on who asks first.

#[derive(Clone, Copy)]
pub struct Dice(pub u64);

/// SplitMix64's mixing function.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

impl Dice {
    /// A number below `sides`: always the same for this purpose and this `nth` of it.
    pub fn roll(self, purpose: &str, nth: usize, sides: usize) -> usize {
        let seeded = purpose.bytes().fold(mix(self.0), |state, byte| mix(state ^ u64::from(byte)));
        (mix(seeded ^ mix(nth as u64)) % sides as u64) as usize
    }

    /// One of `choices`, each as often as its weight says.
    pub fn pick<T: Copy>(self, purpose: &str, nth: usize, choices: &[(usize, T)]) -> T {
        let mut roll = self.roll(purpose, nth, choices.iter().map(|(weight, _)| weight).sum());
        for (weight, choice) in choices {
            let Some(rest) = roll.checked_sub(*weight) else { return *choice };
            roll = rest;
        }
        unreachable!("the roll is below the sum of the weights")
    }
}
