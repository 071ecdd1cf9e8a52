//! A rate in which the past counts for less and less.

#[derive(Clone, Copy, Debug, Default)]
pub struct Fading {
    pub sum: f64,
    pub seconds: f64,
}

impl Fading {
    /// In `memory` seconds, the weight of what came before falls to 1/e.
    pub fn add(&mut self, amount: f64, seconds: f64, memory: f64) {
        let kept = (-seconds / memory).exp();
        (self.sum, self.seconds) = (self.sum * kept + amount, self.seconds * kept + seconds);
    }

    pub fn per_second(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.sum / self.seconds)
    }
}
