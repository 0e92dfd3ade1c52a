//! Measurements, their order statistics, and how they are written.

/// Repeated measurements of one thing, kept sorted.
pub struct Samples(Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

impl Samples {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank. With no samples it is NaN, which meets no target.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let rank = (fraction * self.0.len() as f64).ceil() as usize;
        self.0.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }

    pub fn min(&self) -> f64 {
        self.quantile(0.0)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn max(&self) -> f64 {
        self.quantile(1.0)
    }
}

#[derive(Clone, Copy)]
pub enum Unit {
    Count,
    Seconds,
    Bytes,
    Ratio,
    Cores,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let (scale, suffix) = match self {
            Self::Count => return whole(value),
            Self::Seconds if value.abs() < 1.0 => (1e-3, " ms"),
            Self::Seconds => (1.0, " s"),
            Self::Bytes if value.abs() < 1e6 => (1e3, " KB"),
            Self::Bytes => (1e6, " MB"),
            Self::Ratio => (1.0, "×"),
            Self::Cores => (1.0, " cores"),
        };
        match value / scale {
            value if value.abs() < 10.0 => format!("{value:.2}{suffix}"),
            value if value.abs() < 100.0 => format!("{value:.1}{suffix}"),
            value => whole(value) + suffix,
        }
    }

    /// The median, and the range if there is more than one sample.
    pub fn spread(self, samples: &Samples) -> String {
        let [median, min, max] =
            [samples.median(), samples.min(), samples.max()].map(|value| self.show(value));
        if samples.count() > 1 { format!("{median} ({min} to {max})") } else { median }
    }
}

pub fn count(value: usize) -> String {
    whole(value as f64)
}

/// Rounded, with commas between the thousands.
fn whole(value: f64) -> String {
    let mut text = format!("{value:.0}");
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let end = text.len();
    for from_end in (3..digits).step_by(3) {
        text.insert(end - from_end, ',');
    }
    text
}
