//! The results as Markdown: printed as they come, and saved with a chart at the end.

mod chart;
mod figures;

use std::path::Path;
use std::{fs, mem, thread};

use anyhow::Result;

use self::chart::Chart;
pub use self::chart::{Bar, Panel};
pub use self::figures::{Samples, Unit, count};

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

#[derive(Default)]
pub struct Report {
    markdown: String,
    targets: Vec<[String; 4]>,
    panels: Vec<Panel>,
}

impl Report {
    pub fn begin(quick: bool) -> Result<Self> {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name\t: "));
        let mut report = Self::default();
        report.paragraph("# Benchmarks");
        report.paragraph(&format!(
            "On {} cores ({}), which the load shares with the server. A figure is a median, with \
             the least and the greatest in brackets. \"The peer\" is a2a-protocol-server.",
            thread::available_parallelism()?,
            model.unwrap_or("model unknown"),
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
        let (words, limit, met) = match bound {
            Bound::AtLeast(limit) => ("at least", limit, measured >= limit),
            Bound::AtMost(limit) => ("at most", limit, measured <= limit),
            Bound::Under(limit) => ("under", limit, measured < limit),
        };
        self.targets.push([
            what.to_owned(),
            format!("{words} {}", unit.show(limit)),
            unit.show(measured),
            if met { "met" } else { "**missed**" }.to_owned(),
        ]);
    }

    pub fn chart(&mut self, panel: Panel) {
        self.panels.push(panel);
    }

    pub fn save(mut self, directory: &Path) -> Result<()> {
        let targets = mem::take(&mut self.targets);
        if !targets.is_empty() {
            self.table("Targets", ["Work", "Target", "Measured", "Verdict"], targets);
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
