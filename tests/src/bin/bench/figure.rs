//! A measured value, and its target.

pub struct Figure {
    pub name: String,
    pub value: f64,
    pub unit: &'static str,
    pub target: Option<f64>,
}

impl Figure {
    /// The median and the 95th percentile of some milliseconds, by nearest rank.
    pub fn spread(what: &str, mut times: Vec<f64>, target: Option<f64>) -> [Self; 2] {
        times.sort_by(f64::total_cmp);
        [("median", 50), ("p95", 95)].map(|(name, percent)| Self {
            name: format!("{what}, {name}"),
            value: times[(times.len() * percent).div_ceil(100) - 1],
            unit: "ms",
            target,
        })
    }

    pub fn misses(&self) -> bool {
        self.target.is_some_and(|target| self.value >= target)
    }

    pub fn print(&self) {
        let Self { name, value, unit, target } = self;
        let verdict = if self.misses() { "MISSED" } else { "met" };
        let against = target.map(|target| format!("   under {target} {unit}: {verdict}")).unwrap_or_default();
        println!("{name:64}{value:8.1} {unit}{against}");
    }
}

pub fn machine() -> String {
    let load = std::fs::read_to_string("/proc/loadavg").expect("the load average");
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{cores} cores, load {}", load.split(' ').next().unwrap_or_default())
}
