//! The send rates as an SVG bar chart. Each panel has its own scale, from zero.

use std::fmt;

use super::Unit;

const WIDTH: usize = 720;
const ROW: usize = 26;
const BAR_START: f64 = 250.0;
const LONGEST_BAR: f64 = 400.0;

pub struct Panel {
    pub title: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub label: String,
    pub value: f64,
    pub highlighted: bool,
}

pub struct Chart<'a>(pub &'a [Panel]);

impl Panel {
    /// Its bars, its title, and a gap.
    fn height(&self) -> usize {
        (self.bars.len() + 2) * ROW
    }
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let height: usize = self.0.iter().map(Panel::height).sum();
        writeln!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}""#)?;
        writeln!(f, r#"     role="img" font-family="sans-serif" font-size="13">"#)?;
        writeln!(f, "<title>Blocking sends per second</title>")?;
        // A background of its own keeps it readable on a dark page.
        writeln!(f, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        let mut top = 0;
        for panel in self.0 {
            writeln!(f, r#"<g transform="translate(0 {top})">{panel}</g>"#)?;
            top += panel.height();
        }
        writeln!(f, "</svg>")
    }
}

impl fmt::Display for Panel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, r#"<text x="12" y="{ROW}" font-weight="bold">{}</text>"#, self.title)?;
        let greatest = self.bars.iter().map(|bar| bar.value).fold(0.0, f64::max);
        for (index, Bar { label, value, highlighted }) in self.bars.iter().enumerate() {
            let baseline = (index + 2) * ROW;
            let top = baseline - 14;
            let length = value / greatest * LONGEST_BAR;
            let (before, after) = (BAR_START - 8.0, BAR_START + length + 6.0);
            let fill = if *highlighted { "#0b6bcb" } else { "#a9b2bd" };
            let value = Unit::Count.show(*value);
            writeln!(
                f,
                r#"<text x="{before}" y="{baseline}" text-anchor="end">{label}</text>
<rect x="{BAR_START}" y="{top}" width="{length:.1}" height="18" fill="{fill}"/>
<text x="{after:.1}" y="{baseline}">{value}</text>"#
            )?;
        }
        Ok(())
    }
}
