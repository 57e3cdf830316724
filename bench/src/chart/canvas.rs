//! An SVG that is drawn from top to bottom. Each shape and text is centred on the current row.

const WIDTH: f64 = 900.0;
const MARGIN: f64 = 24.0;
pub const LEFT: f64 = MARGIN;
pub const RIGHT: f64 = WIDTH - MARGIN;
/// From the middle of a line of text down to its baseline.
const BASELINE: f64 = 4.5;

/// It brings its own background, since a page's theme need not be the one that the browser prefers.
const STYLE: &str = "
text{font:13px system-ui,-apple-system,'Segoe UI',Helvetica,Arial,sans-serif;fill:#1c2430}
.heading{font-size:18px}.small{font-size:12px}.heading,.title,.value{font-weight:600}
.end{text-anchor:end}.middle{text-anchor:middle}
.page{fill:#fff}.ink{fill:#1c2430}.small,.muted{fill:#5a6572}.grid{fill:#dde2e8}.track{fill:#f0f3f6}
.brine{fill:#3b8fe0}.reference{fill:#b4bcc6}.met{fill:#0f7f6c}.missed{fill:#c9441c}
@media (prefers-color-scheme:dark){
text,.ink{fill:#e4e9ef}.page{fill:#12161c}.small,.muted{fill:#9aa5b1}.grid{fill:#2d343d}.track{fill:#1e242c}
.reference{fill:#5b6571}.met{fill:#3fbfa5}.missed{fill:#f58357}
}";

#[derive(Default)]
pub struct Canvas {
    elements: Vec<String>,
    y: f64,
}

impl Canvas {
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    pub fn advance(&mut self, distance: f64) {
        self.y += distance;
    }

    pub fn text(&mut self, x: f64, class: &str, text: &str) {
        self.markup(x, class, &escape(text));
    }

    pub fn shortened_text(&mut self, x: f64, class: &str, text: &str, max_chars: usize) {
        match text.chars().count() > max_chars {
            true => self.text(x, class, &text.chars().take(max_chars - 1).chain(['…']).collect::<String>()),
            false => self.text(x, class, text),
        }
    }

    pub fn text_with_aside(&mut self, x: f64, text: &str, aside: &str) {
        let (text, aside) = (escape(text), escape(aside));
        let spans =
            format!(r#"<tspan class="value">{text}</tspan><tspan class="small" dx="8">{aside}</tspan>"#);
        self.markup(x, "name", &spans);
    }

    pub fn rect(&mut self, from_x: f64, to_x: f64, height: f64, class: &str) {
        let (y, width) = (self.y - height / 2.0, to_x - from_x);
        self.elements.push(format!(
            r#"<rect class="{class}" x="{from_x:.1}" y="{y:.1}" width="{width:.1}" height="{height}"/>"#
        ));
    }

    pub fn tick(&mut self, x: f64, height: f64, class: &str) {
        self.rect(x - 0.5, x + 0.5, height, class);
    }

    /// It points left if `length` is below zero, and is twice as high as it is long.
    pub fn arrowhead(&mut self, x: f64, length: f64, class: &str) {
        let (top, bottom, tip, y) = (self.y - length, self.y + length, x + length, self.y);
        self.elements.push(format!(r#"<path class="{class}" d="M{x} {top}L{tip} {y}L{x} {bottom}z"/>"#));
    }

    pub fn finish(self, title: &str) -> String {
        let (height, title, body) = (self.y + MARGIN, escape(title), self.elements.join("\n"));
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">
<title>{title}</title>
<style>{STYLE}</style>
<rect class="page" width="{WIDTH}" height="{height}" rx="8"/>
{body}
</svg>
"#
        )
    }

    fn markup(&mut self, x: f64, class: &str, markup: &str) {
        let y = self.y + BASELINE;
        self.elements.push(format!(r#"<text class="{class}" x="{x:.1}" y="{y:.1}">{markup}</text>"#));
    }
}

/// About three significant digits, or a whole number with its thousands set off.
pub fn figure(value: f64) -> String {
    if !value.is_finite() {
        return "–".into();
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    let digits = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let mut text = String::from(if value < 0.0 { "−" } else { "" });
    for (index, digit) in whole.chars().enumerate() {
        text.extend((index > 0 && (whole.len() - index).is_multiple_of(3)).then_some(','));
        text.push(digit);
    }
    match fraction.trim_end_matches('0') {
        "" => text,
        fraction => format!("{text}.{fraction}"),
    }
}

/// XML cannot hold most control characters at all.
fn escape(text: &str) -> String {
    text.replace(char::is_control, "").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_short() {
        let figures = [0.0, 0.3712, 1.3, -2.046, 50.0, 999.7, 1_234_567.8].map(figure);
        assert_eq!(figures, ["0", "0.371", "1.3", "−2.05", "50", "1,000", "1,234,568"]);
    }
}
