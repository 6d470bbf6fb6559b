//! Line and bar charts. Their marks stretch to any width, and their words stay the page's size.

use maud::{Markup, html};
use skep_core::terminal::inert_line;

const GRID_LINES: usize = 4;

/// From a round number at or below zero and all values, to one at or above them.
fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let (low, high) = values.fold((0.0_f64, 0.0_f64), |(low, high), it| (low.min(it), high.max(it)));
    let round = |far: f64| {
        let power = 10_f64.powf(far.log10().floor());
        let steps = [1.0, 1.2, 1.6, 2.0, 4.0, 6.0, 8.0, 10.0].map(|step| step * power);
        steps.into_iter().find(|step| *step >= far).unwrap_or(far)
    };
    if low == high { (0.0, 1.0) } else { (0.0 - round(-low), round(high)) }
}

/// `points` are in order of x, and `ends` name the first and the last.
pub fn line(title: &str, points: &[(f64, f64)], ends: [&str; 2], label: impl Fn(f64) -> String) -> Markup {
    let (low, high) = range(points.iter().map(|point| point.1));
    let first = points.first().map_or(0.0, |it| it.0);
    let last = points.last().map_or(0.0, |it| it.0);
    let across = |x: f64| if last > first { 1000.0 * (x - first) / (last - first) } else { 1000.0 };
    let down = |y: f64| 100.0 * (high - y) / (high - low);
    let path: String = points.iter().map(|(x, y)| format!("{:.1},{:.1} ", across(*x), down(*y))).collect();
    let levels = (0..=GRID_LINES).map(|step| high - (high - low) * step as f64 / GRID_LINES as f64);
    html! {
        div.plot {
            div.levels aria-hidden="true" { @for level in levels.clone() { span { (label(level)) } } }
            svg viewBox="0 0 1000 100" preserveAspectRatio="none" role="img" aria-label=(title) {
                @for level in levels { line.grid x1="0" x2="1000" y1=(down(level)) y2=(down(level)) {} }
                polygon.area points=(format!("0,{0:.1} {path}1000,{0:.1}", down(0.0))) {}
                polyline.trace points=(path) {}
            }
            div.ends { span { (ends[0]) } span { (ends[1]) } }
        }
    }
}

pub fn bars(rows: &[(String, f64)], label: impl Fn(f64) -> String) -> Markup {
    let (low, high) = rows.iter().fold((0.0_f64, 0.0_f64), |(low, high), it| (low.min(it.1), high.max(it.1)));
    let share = |length: f64| format!("{:.2}%", if high > low { 100.0 * length / (high - low) } else { 0.0 });
    html! {
        div.bars {
            @for (name, value) in rows {
                span { (inert_line(name, 60)) }
                svg aria-hidden="true" {
                    rect x=(share(value.min(0.0) - low)) width=(share(value.abs())) height="100%" rx="3" {}
                }
                b { (label(*value)) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_is_round_and_holds_zero_and_every_value() {
        let of = |values: &[f64]| range(values.iter().copied());
        assert_eq!([of(&[]), of(&[0.0]), of(&[3.0, 37.0])], [(0.0, 1.0), (0.0, 1.0), (0.0, 40.0)]);
        assert_eq!([of(&[-5.0]), of(&[-1.0, 150.0])], [(-6.0, 0.0), (-1.0, 160.0)]);
    }

    #[test]
    fn a_bar_below_zero_grows_to_the_left() {
        let drawn = bars(&[("a".into(), -1.0), ("b".into(), 3.0)], |it| it.to_string()).into_string();
        assert!(drawn.contains(r#"x="0.00%" width="25.00%""#), "{drawn}");
        assert!(drawn.contains(r#"x="25.00%" width="75.00%""#), "{drawn}");
    }
}
