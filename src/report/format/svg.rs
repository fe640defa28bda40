//! Draws charts as SVG, once for a wide page and once for a phone. plotters escapes their text.

use crate::report::document::{Axis, Chart, Curves, Point, Timeline};
use crate::report::printable;
use crate::stats::Estimate;
use crate::units::figure;
use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// The Okabe–Ito colours, which colour-blind readers can tell apart. Marks do the same in print.
const SERIES: [(RGBColor, &str); Curves::MOST_LINES] = [
    (RGBColor(0, 114, 178), "●"),
    (RGBColor(213, 94, 0), "■"),
    (RGBColor(0, 158, 115), "▲"),
    (RGBColor(204, 121, 167), "◆"),
    (RGBColor(230, 159, 0), "▼"),
    (RGBColor(86, 180, 233), "★"),
    (RGBColor(0, 0, 0), "✚"),
];
const BLUE: RGBColor = SERIES[0].0;
const RED: RGBColor = SERIES[1].0;
const INK: RGBColor = RGBColor(28, 33, 39);
const GRID: RGBColor = RGBColor(230, 233, 236);
const WIDE: u32 = 760;
const NARROW: u32 = 360;
const PLOT_HEIGHT: u32 = 320;
const BAR_ROW: i32 = 42;
/// The width of a character, near enough for laying out labels.
const CHAR: i32 = 7;
/// An axis goes this far past its highest value, so that a mark there is not cut off.
const ABOVE_HIGHEST: f64 = 1.08;
/// An interval or a ceiling stretches an axis to no more than these multiples of what the data needs.
const MOST_FOR_AN_INTERVAL: f64 = 1.5;
const MOST_FOR_A_CEILING: f64 = 4.0;
/// An axis stays within these lengths whatever a record holds, since plotters cannot draw an empty or endless one.
const SHORTEST_AXIS: f64 = 1e-9;
const LONGEST_AXIS: f64 = 1e18;
/// A timeline is numbered in the first of these units of which it has more than five.
const TIME_UNITS: [(&str, f64); 3] = [("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)];
/// Red is kept for what lies behind a timeline's lines.
const LINE_COLOURS: [RGBColor; 3] = [BLUE, SERIES[2].0, SERIES[3].0];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a, 'b, Y> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, Y>>;

pub struct Figure {
    pub wide: String,
    pub narrow: String,
    pub legend: Vec<Key>,
}

pub struct Key {
    pub colour: String,
    pub mark: &'static str,
    pub name: String,
}

fn key(RGBColor(red, green, blue): RGBColor, mark: &'static str, name: &str) -> Key {
    Key { colour: format!("#{red:02x}{green:02x}{blue:02x}"), mark, name: name.into() }
}

fn font(colour: &RGBColor, anchor: HPos) -> TextStyle<'static> {
    ("sans-serif", 16).into_font().color(colour).pos(Pos::new(anchor, VPos::Center))
}

fn write(area: &Area, text: &str, at: (i32, i32), style: &TextStyle) -> Result<()> {
    Ok(area.draw_text(&printable(text), style, at)?)
}

/// The top of an axis from 0. One very wide interval must not flatten everything else.
fn headroom<'a>(estimates: impl Iterator<Item = &'a Estimate>) -> f64 {
    let mut mean = 0f64;
    let mut high = 0f64;
    for estimate in estimates {
        mean = mean.max(estimate.mean);
        high = high.max(estimate.high.unwrap_or(0.0));
    }
    (high.min(MOST_FOR_AN_INTERVAL * mean).max(mean) * ABOVE_HIGHEST).clamp(SHORTEST_AXIS, LONGEST_AXIS)
}

fn tick(value: &f64) -> String {
    let text = figure(*value);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

/// `top` is that of the y axis.
fn key_of_ceiling(name: &str, level: f64, unit: &str, top: f64) -> Key {
    let (mark, place) = if level < top { ("╌╌", "") } else { ("↑", ", above the chart") };
    key(INK, mark, &format!("{name}: {} {unit}{place}", figure(level)))
}

fn legend_of_curves(curves: &Curves) -> Vec<Key> {
    let mut legend: Vec<Key> =
        curves.lines.iter().zip(SERIES).map(|((name, _), (colour, mark))| key(colour, mark, name)).collect();
    if let Some((name, level)) = &curves.ceiling {
        legend.push(key_of_ceiling(name, *level, &curves.unit, top_of(curves)));
    }
    legend
}

/// The top of the y axis. As for curves, a ceiling far above every point is left out.
fn top_of_timeline(content: &Timeline) -> f64 {
    let highest = content.lines.iter().flat_map(|(_, line)| line).map(|point| point.1).fold(1.0, f64::max);
    let ceiling = content.ceiling.map(|(_, level)| level).filter(|&level| level < MOST_FOR_A_CEILING * highest);
    highest.max(ceiling.unwrap_or(0.0)).min(LONGEST_AXIS) * 1.15
}

fn legend_of_timeline(content: &Timeline) -> Vec<Key> {
    let mut legend: Vec<Key> =
        content.lines.iter().zip(LINE_COLOURS).map(|((name, _), colour)| key(colour, "━", name)).collect();
    if let Some((name, level)) = content.ceiling {
        legend.push(key_of_ceiling(name, level, content.unit, top_of_timeline(content)));
    }
    if !content.spans.is_empty() {
        legend.push(key(RED, "▮", content.spans_name));
    }
    legend
}

fn legend_of_scatter(points: &[Point], limit: Option<f64>) -> Vec<Key> {
    let mut legend = Vec::new();
    for (point, (colour, mark)) in points.iter().zip(SERIES.into_iter().cycle()) {
        let remark = if point.chosen { " (chosen, ringed)" } else { "" };
        legend.push(key(colour, mark, &format!("{}{remark}", point.name)));
    }
    if let Some(level) = limit {
        legend.push(key(INK, "╌╌", &format!("the limit, {}", figure(level))));
    }
    legend
}

/// `None` for a chart with nothing in it, or with more lines than can be told apart.
pub fn draw(chart: &Chart) -> Result<Option<Figure>> {
    let (height, legend) = match chart {
        Chart::Bars { bars, .. } if !bars.is_empty() => (bars.len() as u32 * BAR_ROW as u32 + 30, Vec::new()),
        Chart::Curves(curves)
            if curves.lines.iter().any(|line| !line.1.is_empty()) && curves.lines.len() <= Curves::MOST_LINES =>
        {
            (PLOT_HEIGHT, legend_of_curves(curves))
        }
        Chart::Heat { rows, .. } => (rows.ticks.len() as u32 * 30 + 70, vec![key(BLUE, "■", "MB/s; darker is faster")]),
        Chart::Timeline(content) if content.lines.iter().any(|(_, line)| !line.is_empty()) => {
            (240, legend_of_timeline(content))
        }
        Chart::Scatter { points, limit, .. } if !points.is_empty() => (PLOT_HEIGHT, legend_of_scatter(points, *limit)),
        Chart::Prices { points, .. } if !points.is_empty() => {
            (PLOT_HEIGHT, vec![key(INK, "╱", "the steeper the line from zero, the better the buy")])
        }
        _ => return Ok(None),
    };
    let at_width = |width| -> Result<String> {
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area();
            area.fill(&WHITE)?;
            paint(&area, chart)?;
            area.present()?;
        }
        Ok(svg)
    };
    Ok(Some(Figure { wide: at_width(WIDE)?, narrow: at_width(NARROW)?, legend }))
}

/// The top of the y axis. A ceiling far above every point is left out, or it would flatten the curves.
fn top_of(curves: &Curves) -> f64 {
    let top = headroom(curves.lines.iter().flat_map(|line| &line.1).map(|point| &point.1));
    match curves.ceiling {
        Some((_, level)) if ABOVE_HIGHEST * level < MOST_FOR_A_CEILING * top => top.max(ABOVE_HIGHEST * level),
        _ => top,
    }
}

fn paint(area: &Area, chart: &Chart) -> Result<()> {
    match chart {
        Chart::Bars { unit, bars: values } => bars(area, unit, values),
        Chart::Heat { columns, rows, cells } => heat(area, columns, rows, cells),
        Chart::Timeline(content) => timeline(area, content),
        Chart::Scatter { axes, points, limit } => scatter(area, axes, points, *limit),
        Chart::Prices { unit, points } => prices(area, unit, points),
        Chart::Curves(content) => {
            let top = top_of(content);
            let means = content.lines.iter().flat_map(|line| &line.1).map(|point| point.1.mean);
            let bottom = means.fold(top, f64::min).max(top / 1e9) / 2.0;
            // A log axis over less than a tenfold range would have one tick at most.
            if content.log_y && top > 20.0 * bottom {
                return curves(area, content, (bottom..2.0 * top).log_scale(), bottom..2.0 * top);
            }
            curves(area, content, 0.0..top, 0.0..top)
        }
    }
}

/// Each bar has its name above it, so that long names fit a phone.
fn bars(area: &Area, unit: &str, bars: &[(String, Estimate)]) -> Result<()> {
    let (width, height) = area.dim_in_pixel();
    let top = headroom(bars.iter().map(|(_, estimate)| estimate));
    // The rest of the width is for the figure after the longest bar.
    let span = f64::from(width) - 60.0;
    let x = |value: f64| (value.clamp(0.0, top) / top * span) as i32 + 1;
    for (row, (name, estimate)) in (0..).zip(bars) {
        let y = row * BAR_ROW + 29;
        let fits = (width as i32 / CHAR) as usize;
        let name = if name.chars().count() > fits {
            name.chars().take(fits - 1).chain(['…']).collect()
        } else {
            name.clone()
        };
        write(area, &name, (0, y - 18), &font(&INK, HPos::Left))?;
        area.draw(&Rectangle::new([(0, y - 8), (x(estimate.mean), y + 8)], SERIES[5].0.filled()))?;
        if let (Some(low), Some(high)) = (estimate.low.map(x), estimate.high.map(x)) {
            area.draw(&PathElement::new(
                [(low, y - 4), (low, y + 4), (low, y), (high, y), (high, y - 4), (high, y + 4)],
                INK,
            ))?;
        }
        write(
            area,
            &figure(estimate.mean),
            (x(estimate.high.unwrap_or(estimate.mean)) + 6, y),
            &font(&INK, HPos::Left),
        )?;
    }
    let whiskers = if bars.iter().any(|bar| bar.1.high.is_some()) { ", ⊢⊣ 95%" } else { "" };
    write(area, &format!("{unit}{whiskers}"), (0, height as i32 - 14), &font(&RGBColor(85, 94, 104), HPos::Left))
}

/// Axes with a grid. The x axis is numbered unless the caller labels it.
fn plot<'a, 'b, Y>(
    area: &'a Area<'b>,
    x: std::ops::Range<f64>,
    y: Y,
    names: [&str; 2],
    numbered: bool,
) -> Result<Plot<'a, 'b, Y::CoordDescType>>
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut plot = ChartBuilder::on(area)
        .margin_top(10)
        .margin_right(22)
        .x_label_area_size(44)
        .y_label_area_size(72)
        .build_cartesian_2d(x, y)?;
    plot.configure_mesh()
        .disable_x_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID)
        .label_style(("sans-serif", 15).into_font().color(&INK))
        .x_labels(if numbered { 5 } else { 0 })
        .y_labels(6)
        .x_label_formatter(&tick)
        .y_label_formatter(&tick)
        .x_desc(printable(names[0]))
        .y_desc(names[1])
        .draw()?;
    Ok(plot)
}

/// Writes the labels that fit, from left to right.
fn tick_labels<'a>(area: &Area, labels: impl Iterator<Item = ((i32, i32), &'a String)>) -> Result<()> {
    let mut taken = i32::MIN;
    for ((x, y), label) in labels {
        let half = label.chars().count() as i32 * CHAR / 2 + 3;
        if x - half >= taken {
            write(area, label, (x, y), &font(&INK, HPos::Center))?;
            taken = x + half;
        }
    }
    Ok(())
}

fn whisker(
    x: f64,
    estimate: &Estimate,
    within: &std::ops::Range<f64>,
    colour: RGBColor,
) -> Option<PathElement<(f64, f64)>> {
    Some(PathElement::new([estimate.low?, estimate.high?].map(|y| (x, y.clamp(within.start, within.end))), colour))
}

fn curves<Y>(area: &Area, content: &Curves, y: Y, within: std::ops::Range<f64>) -> Result<()>
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let ticks = &content.x.ticks;
    let (left, right) = (ticks[0].0 - 0.3, ticks[ticks.len() - 1].0 + 0.3);
    let mut plot = plot(area, left..right, y, [&content.x.name, &content.unit], false)?;
    tick_labels(
        area,
        ticks
            .iter()
            .map(|(x, label)| (plot.backend_coord(&(*x, within.start)), label))
            .map(|((x, y), label)| ((x, y + 14), label)),
    )?;
    if let Some((_, level)) = content.ceiling
        && within.contains(&level)
    {
        plot.draw_series(DashedLineSeries::new([(left, level), (right, level)], 6, 4, INK.into()))?;
    }
    for ((_, points), (colour, mark)) in content.lines.iter().zip(SERIES) {
        let mut points = points.clone();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let means = || points.iter().map(|(x, estimate)| (*x, estimate.mean.max(within.start)));
        plot.draw_series(LineSeries::new(means(), colour.stroke_width(2)))?;
        plot.draw_series(points.iter().filter_map(|(x, estimate)| whisker(*x, estimate, &within, colour)))?;
        plot.draw_series(means().map(|at| Text::new(mark, at, font(&colour, HPos::Center))))?;
    }
    Ok(())
}

fn heat(area: &Area, columns: &Axis, rows: &Axis, cells: &[Vec<Option<f64>>]) -> Result<()> {
    // The cells start here, which leaves room for the rows' labels and their heading.
    let (left, top) = (64, 22);
    let row_height = 30;
    let cell_width = ((area.dim_in_pixel().0 as i32 - left) / columns.ticks.len() as i32).max(1);
    let highest = cells.iter().flatten().flatten().copied().fold(0.0, f64::max);
    write(area, &rows.name, (0, 10), &font(&INK, HPos::Left))?;
    for ((y, (_, name)), values) in (top..).step_by(row_height as usize).zip(&rows.ticks).zip(cells) {
        write(area, name, (left - 6, y + row_height / 2), &font(&INK, HPos::Right))?;
        for (x, value) in (left..).step_by(cell_width as usize).zip(values) {
            let Some(value) = *value else { continue };
            let strength = value / highest;
            area.draw(&Rectangle::new(
                [(x, y), (x + cell_width - 1, y + row_height - 1)],
                BLUE.mix(0.05 + 0.95 * strength).filled(),
            ))?;
            if figure(value).len() as i32 * CHAR <= cell_width {
                write(
                    area,
                    &figure(value),
                    (x + cell_width / 2, y + row_height / 2),
                    &font(if strength > 0.7 { &WHITE } else { &INK }, HPos::Center),
                )?;
            }
        }
    }
    let bottom = top + row_height * rows.ticks.len() as i32;
    tick_labels(
        area,
        (0..).zip(&columns.ticks).map(|(at, (_, name))| ((left + at * cell_width + cell_width / 2, bottom + 12), name)),
    )?;
    write(
        area,
        &columns.name,
        (left + cell_width * columns.ticks.len() as i32 / 2, bottom + 34),
        &font(&INK, HPos::Center),
    )
}

fn timeline(area: &Area, content: &Timeline) -> Result<()> {
    let top = top_of_timeline(content);
    let end = content.seconds.clamp(1e-3, 1e9);
    let (time_unit, unit_seconds) =
        TIME_UNITS.into_iter().find(|(_, unit)| end > 5.0 * unit).unwrap_or(("seconds", 1.0));
    let mut plot = plot(area, 0.0..end / unit_seconds, 0.0..top, [time_unit, content.unit], true)?;
    // plotters overflows on a point far outside its axes.
    let x = |at: f64| at.clamp(0.0, end) / unit_seconds;
    // A short span is widened until it can be seen.
    plot.draw_series(content.spans.iter().map(|&(at, length)| {
        Rectangle::new(
            [(x(at), 0.0), (x(at + length.max(end / 300.0)), top)],
            RED.mix(if length > end / 20.0 { 0.2 } else { 0.5 }).filled(),
        )
    }))?;
    if let Some((_, level)) = content.ceiling.filter(|&(_, level)| (0.0..top).contains(&level)) {
        plot.draw_series(DashedLineSeries::new([(0.0, level), (x(end), level)], 6, 4, INK.into()))?;
    }
    // The first line is drawn last, so that it lies on top.
    for ((_, line), colour) in content.lines.iter().zip(LINE_COLOURS).rev() {
        for piece in line.split(|point| point.1.is_nan()).filter(|piece| !piece.is_empty()) {
            let points = piece.iter().map(|&(at, y)| (x(at), y.clamp(0.0, top)));
            plot.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
        }
    }
    Ok(())
}

fn scatter(area: &Area, axes: &[String; 2], points: &[Point], limit: Option<f64>) -> Result<()> {
    let end = |values: Vec<f64>| values.into_iter().fold(SHORTEST_AXIS, f64::max).min(LONGEST_AXIS) * 1.12;
    let right = end(points.iter().map(|point| point.at.0).collect());
    let top = end(points.iter().map(|point| point.at.1).chain(limit).collect());
    let mut plot = plot(area, -right / 30.0..right, 0.0..top, [&axes[0], &axes[1]], true)?;
    if let Some(level) = limit {
        plot.draw_series(DashedLineSeries::new([(0.0, level), (right, level)], 6, 4, INK.into()))?;
    }
    for (point, (colour, mark)) in points.iter().zip(SERIES.into_iter().cycle()) {
        plot.draw_series([Text::new(mark, point.at, font(&colour, HPos::Center))])?;
        if point.chosen {
            plot.draw_series([Circle::new(point.at, 12, INK.stroke_width(2))])?;
        }
    }
    Ok(())
}

fn prices(area: &Area, unit: &str, points: &[(String, f64, Estimate)]) -> Result<()> {
    let right = points.iter().map(|(_, price, _)| *price).fold(SHORTEST_AXIS, f64::max).min(1e24) * 1.1;
    let top = 1.1 * headroom(points.iter().map(|(.., rate)| rate));
    let mut plot = plot(area, 0.0..right, 0.0..top, [unit, "MB/s"], true)?;
    let mut labelled: Vec<(i32, i32)> = Vec::new();
    for (name, price, rate) in points {
        plot.draw_series([PathElement::new([(0.0, 0.0), (*price, rate.mean)], INK.mix(0.3))])?;
        if let Some(whisker) = whisker(*price, rate, &(0.0..top), BLUE) {
            plot.draw_series([whisker])?;
        }
        plot.draw_series([Circle::new((*price, rate.mean), 5, BLUE.filled())])?;
        let (x, mut y) = plot.backend_coord(&(*price, rate.mean));
        // A name moves down a line at a time until it is clear of the others.
        while labelled.iter().any(|other| (other.1 - y).abs() < 15 && (other.0 - x).abs() < 140) {
            y += 15;
        }
        labelled.push((x, y));
        let (anchor, offset) = if *price > right / 2.0 { (HPos::Right, -9) } else { (HPos::Left, 9) };
        write(area, name, (x + offset, y - 10), &font(&INK, anchor))?;
    }
    Ok(())
}
