//! The results as Markdown: printed as they come, and saved with a chart at the end.

mod chart;
mod figures;

use std::path::Path;
use std::{fs, mem, thread};

use anyhow::Result;

use self::chart::Chart;
pub use self::chart::{Bar, Panel};
pub use self::figures::{Samples, Unit, count};
use crate::plan::Plan;

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

impl Bound {
    fn holds(self, value: f64) -> bool {
        match self {
            Self::AtLeast(limit) => value >= limit,
            Self::AtMost(limit) => value <= limit,
            Self::Under(limit) => value < limit,
        }
    }

    fn show(self, unit: Unit) -> String {
        match self {
            Self::AtLeast(limit) => format!("at least {}", unit.show(limit)),
            Self::AtMost(limit) => format!("at most {}", unit.show(limit)),
            Self::Under(limit) => format!("under {}", unit.show(limit)),
        }
    }
}

#[derive(Default)]
pub struct Report {
    markdown: String,
    targets: Vec<[String; 5]>,
    panels: Vec<Panel>,
}

impl Report {
    pub fn begin(plan: &Plan, quick: bool) -> Result<Self> {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name\t: "));
        let mut report = Self::default();
        report.paragraph("# Benchmarks");
        report.paragraph(&format!(
            "On {} cores ({}), which the load shares with the server. A figure is the median of {} \
             turns, with the least and the greatest in brackets. A rate is measured for {:?} in \
             each. \"The peer\" is a2a-protocol-server.",
            thread::available_parallelism()?,
            model.unwrap_or("model unknown"),
            plan.rounds,
            plan.turn,
        ));
        if quick {
            report.paragraph("**This is a quick run: too small to say whether a target holds.**");
        }
        Ok(report)
    }

    pub fn paragraph(&mut self, text: &str) {
        println!("{text}\n");
        self.markdown.extend([text, "\n\n"]);
    }

    pub fn table<const COLUMNS: usize>(
        &mut self,
        title: &str,
        header: [&str; COLUMNS],
        rows: impl IntoIterator<Item = [String; COLUMNS]>,
    ) {
        let rule = " ---: |".repeat(COLUMNS - 1);
        let mut lines = vec![format!("## {title}\n\n| {} |\n| --- |{rule}", header.join(" | "))];
        lines.extend(rows.into_iter().map(|row| format!("| {} |", row.join(" | "))));
        self.paragraph(&lines.join("\n"));
    }

    /// Holds a figure against its target, for the table that ends the report.
    pub fn target(&mut self, what: &str, unit: Unit, measured: f64, bound: Bound) {
        self.judge(what, unit, measured, bound, None);
    }

    /// Holds a ratio against its target, and against the harder aim that follows it.
    pub fn aim(&mut self, what: &str, ratio: f64, [target, aim]: [Bound; 2]) {
        self.judge(what, Unit::Ratio, ratio, target, Some(aim));
    }

    fn judge(&mut self, what: &str, unit: Unit, measured: f64, target: Bound, aim: Option<Bound>) {
        let verdict = match aim {
            _ if !target.holds(measured) => "**missed**",
            Some(aim) if !aim.holds(measured) => "met, short of the aim",
            _ => "met",
        };
        let (target, measured) = (target.show(unit), unit.show(measured));
        // The table only comes at the end, which may be minutes away.
        eprintln!("{what}: {measured}, for a target of {target}: {verdict}");
        let aim = aim.map(|aim| aim.show(unit)).unwrap_or_default();
        self.targets.push([what.to_owned(), target, aim, measured, verdict.to_owned()]);
    }

    pub fn chart(&mut self, panel: Panel) {
        self.panels.push(panel);
    }

    pub fn save(mut self, directory: &Path) -> Result<()> {
        let targets = mem::take(&mut self.targets);
        if !targets.is_empty() {
            self.table("Targets", ["Work", "Target", "Aim", "Measured", "Verdict"], targets);
        }
        fs::create_dir_all(directory)?;
        fs::write(directory.join("report.md"), &self.markdown)?;
        if !self.panels.is_empty() {
            fs::write(directory.join("sends.svg"), Chart(&self.panels).to_string())?;
        }
        eprintln!("saved in {}", directory.display());
        Ok(())
    }
}
